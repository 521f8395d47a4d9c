import { closeLanes, openLanes } from "../actions/stations.js";
import { floorName } from "../core/format.js";
import { html } from "../core/html.js";
import { t, text } from "../core/language.js";
import { useTopic } from "../core/live.js";
import { site } from "../core/session.js";
import { Actions } from "../ui/action.js";
import { Facts, Notice, Section } from "../ui/parts.js";
import { Panel } from "./panel.js";

export function LanePanel({ name }) {
  const [lane, all] = [site.value.laneOf.get(name), useTopic("lanes")];
  if (!lane) {
    return html`
      <${Panel} kind=${t("Lane")} icon="lane" name=${name}>
        <${Notice} tone="warn">${t("Nothing is known by the name {code}.", { code: name })}<//>
      <//>
    `;
  }
  const { start, end, edges } = lane;
  const closures = all?.filter(
    (one) => edges.some((id) => one.edges.includes(id)) || [start, end].some(({ id }) => one.nodes.includes(id)),
  );
  const look = closures && (closures.length ? [text("Closed"), "warn", "lock"] : [text("Open"), "quiet", "check"]);
  const node = ({ id, x, y }) => `${id} (${x.toFixed(2)}, ${y.toFixed(2)})`;
  return html`
    <${Panel} kind=${t("Lane")} icon="lane" name=${name} look=${look}>
      <${Facts}
        rows=${[
          [t("From"), node(start)],
          [t("To"), node(end)],
          [t("Direction"), edges.length > 1 ? t("Both ways") : t("One way")],
          [t("Floor"), floorName(start.map)],
        ]}
      />
      ${
        closures?.length === 0 &&
        html`
          <${Actions} of=${[closeLanes({ edges })]} />
        `
      }
      ${closures?.map(
        (closure) => html`
          <${Section} title=${t("Closed")}>
            <p>${closure.name}</p>
            <${Actions} of=${[openLanes(closure.name)]} />
          <//>
        `,
      )}
    <//>
  `;
}
