import { floorName, NOTHING } from "../core/format.js";
import { classes, html, useEffect, useMemo, useState } from "../core/html.js";
import { t } from "../core/language.js";
import { topics, useTopic } from "../core/live.js";
import { href, refine, withPanel } from "../core/route.js";
import { site } from "../core/session.js";
import { deviceLook } from "../core/words.js";
import { holds } from "../map/buildings.js";
import { Canvas, Legend } from "../map/canvas.js";
import { FloorScene } from "../map/floor.js";
import { doingName } from "../panels/vehicle.js";
import { Card, PageHead, Tabs } from "../ui/parts.js";

const MOST_LISTED = 30;

function spotOf({ task, station, device, lane }) {
  const { stations, lifts, conveyors, laneOf } = site.value;
  const name = station ?? device ?? topics.tasks.value?.placed.find((one) => one.id === task)?.location;
  const landing = topics.carriers.value?.find((one) => one.name === name)?.landing;
  const vehicle = topics.vehicles.value?.find((one) => one.name === name && site.value.floors.has(one.map));
  return (
    vehicle ??
    stations.get(landing ?? (lifts.get(name) ?? conveyors.get(name))?.stations[0] ?? name) ??
    laneOf.get(lane)?.start
  );
}

/** Turns to the floor of what is selected, also when a pallet gets to another one. */
function Follower({ where, onSpot }) {
  for (const name of ["vehicles", "tasks", "carriers"]) useTopic(name);
  const spot = spotOf(where);
  useEffect(() => {
    if (!spot) return;
    const around = site.value.buildings.find((one) => one.name && holds(one.box, spot));
    refine({ floor: spot.map, building: where.building && around?.name });
    onSpot(spot);
  }, [where.task, where.station, where.device, where.lane, spot?.map]);
  return null;
}

/** The map in words, for a keyboard and for whoever cannot tell its colours apart. */
function Roster({ floor, selected }) {
  const troubled = useTopic("safety")?.troubled ?? {};
  const here = (useTopic("vehicles") ?? []).filter((one) => one.map === floor.name);
  // A crowd would not fit, and is on the page Devices.
  const listed = here.length > MOST_LISTED ? here.filter((one) => troubled[one.name]).slice(0, MOST_LISTED) : here;
  if (!listed.length) return null;
  return html`
    <ul class="roster" aria-label=${t("Vehicles")}>
      ${listed.map(
        ({ name, doing, pallet, goal }) => html`
          <li key=${name}>
            <a
              href=${href(withPanel("device", name))}
              class=${classes(name === selected && "selected", troubled[name] && "warn")}
            >
              <strong>${name}</strong>
              <span>
                ${troubled[name] ? t(deviceLook(troubled[name].state, troubled[name].reasons)[0]) : doingName({ doing, pallet })}
              </span>
              <small>${[pallet, goal && `→ ${goal}`].filter(Boolean).join(" ") || NOTHING}</small>
            </a>
          </li>
        `,
      )}
    </ul>
  `;
}

export function MapPage({ where }) {
  const { floors } = site.value;
  const busiest = () => [...floors.values()].reduce((most, one) => (one.nodes.length > most.nodes.length ? one : most));
  const floor = floors.get(where.floor) ?? busiest();
  const scene = useMemo(() => new FloorScene(site.value, floor), [floor]);
  const [spot, setSpot] = useState();
  const buildings = site.value.buildings.filter((one) => one.name && floor.plates.includes(one.box));
  const building = buildings.find((one) => one.name === where.building);
  const legend = [
    ["pallet", t("Pallet")],
    ["vehicle", t("Vehicle")],
    ["station", t("Station")],
    ["base", t("Base: reserved")],
    ["horizon", t("Horizon: planned")],
    ["closed", t("Closed lane")],
    ["warning", t("Needs attention")],
  ];
  return html`
    <${PageHead} title=${t("Map")}>
      ${
        buildings.length > 1 &&
        html`
          <${Tabs}
            label=${t("Building")}
            value=${building?.name ?? null}
            onChange=${(name) => refine({ building: name })}
            options=${[[null, t("All")], ...buildings.map(({ name }) => [name, name])]}
          />
        `
      }
      ${
        floors.size > 1 &&
        html`
          <${Tabs}
            label=${t("Floor")}
            value=${floor.name}
            onChange=${(name) => refine({ floor: name })}
            options=${[...floors.keys()].map((name) => [name, floorName(name)])}
          />
        `
      }
    <//>
    <${Follower} where=${where} onSpot=${setSpot} />
    <${Card} kind="drawing">
      <${Canvas}
        scene=${scene}
        box=${building?.box}
        spot=${spot}
        label=${t("Map of floor {name}", { name: floorName(floor.name) })}
      />
      <${Legend} items=${legend} />
    <//>
    <${Roster} floor=${floor} selected=${where.device} />
  `;
}
