// Places the stations that the site file gives no position, such as those of a vendor's fleet. Each goes
// beside the hoist landing whose name is most like its own. The rest lie in a column of their own.
const PITCH_M = 3;
const A_ROW = 8;

/** A made-up map's name is a space, which no site file would use, and then its level if it has one. */
export const sketchedLevel = (map) => (map?.startsWith(" ") ? map.slice(1) : null);

function alike(a, b) {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length + (a === b);
}

export function sketch(layout) {
  const placed = (station) => station.map != null && station.x != null;
  const loose = new Map(layout.stations.filter((one) => !placed(one)).map((one) => [one.name, one]));
  const drawn = new Set([...layout.nodes, ...layout.stations.filter(placed)].map(({ map }) => map));
  const ownMap = ({ map }) => (drawn.has(map) ? null : map); // a sketch must not lie over what is to scale
  const landings = layout.lifts.flatMap(({ stations }, column) =>
    stations.flatMap((name, at) =>
      loose.has(name) ? { name, column, map: ownMap(loose.get(name)) ?? ` ${at + 1}` } : [],
    ),
  );
  for (const station of loose.values()) {
    const most = Math.max(1, ...landings.map(({ name }) => alike(name, station.name)));
    const likest = landings.filter(({ name }) => alike(name, station.name) === most);
    const agreed = (key) => (likest.every((one) => one[key] === likest[0][key]) ? likest[0]?.[key] : null);
    station.column = agreed("column") ?? (landings.at(-1)?.column ?? -1) + 1;
    station.map = ownMap(station) ?? agreed("map") ?? " ";
  }
  for (const stations of Map.groupBy(loose.values(), ({ map, column }) => `${column} ${map}`).values()) {
    const landing = stations.find((station) => landings.some(({ name }) => name === station.name));
    const aRow = landing ? A_ROW : Math.max(A_ROW, Math.ceil(2 * Math.sqrt(stations.length)));
    const place = (station, along, deep) =>
      Object.assign(station, { x: (station.column * (A_ROW + 2) + along) * PITCH_M, y: -deep * PITCH_M });
    if (landing) place(landing, (A_ROW - 1) / 2, 0);
    stations
      .filter((one) => one !== landing)
      .forEach((one, at) => place(one, at % aRow, 3 + 1.5 * Math.floor(at / aRow)));
  }
  const used = new Set([...drawn, ...[...loose.values()].map(({ map }) => map)]);
  const known = new Map(layout.maps.map((map) => [map.name, map]));
  layout.maps = [...(used.size ? used : [" "])].map((name) => ({ ...known.get(name), name, toScale: drawn.has(name) }));
}
