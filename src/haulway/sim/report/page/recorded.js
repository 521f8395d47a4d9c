// Unpacks the run that replay.py has packed, and says where everything was at any time.

const END_S = Math.max(data.end_s, 1);

const unpack = (series) =>
  series?.columns.map((column, at) => {
    let total = 0;
    return Float64Array.from(column, (step) => (total += step) / series.scales[at]);
  });

/** How many of the rising times are at or before this one. */
function countUntil(times, timeS) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] <= timeS) low = middle + 1;
    else high = middle;
  }
  return low;
}

function valuesAt([times, ...columns], timeS) {
  const at = Math.max(countUntil(times, timeS) - 1, 0);
  const next = Math.min(at + 1, times.length - 1);
  const share = times[next] > times[at] ? clamp((timeS - times[at]) / (times[next] - times[at]), 0, 1) : 0;
  return columns.map((column) => column[at] + share * (column[next] - column[at]));
}

const carriers = new Map(
  data.replay.carriers.map(({ name, spans, track, heights }) => [
    name,
    { name, spans: unpack(spans), track: unpack(track), heights: unpack(heights) },
  ]),
);
const groupName = ({ name, map, kind }) => (kind === "vehicles" && map ? `${name} on ${map}` : name);
const doingAt = ({ spans: [starts, doings] }, timeS) =>
  data.replay.doings[doings[Math.max(countUntil(starts, timeS) - 1, 0)]];

const deliveries = data.deliveries.map(([pallet, from, to, releaseS, pickedS, deliveredS]) => ({
  pallet,
  from,
  to,
  releaseS,
  pickedS,
  deliveredS,
}));
const deliveredTimes = deliveries.map((one) => one.deliveredS);

const [stepTimes, stepPallets, stepPlaces] = unpack(data.replay.steps);
const played = { count: 0, where: new Map() };

/** The pallets on each station and carrier. Playing forwards only applies the steps since the last call. */
function palletsAt(timeS) {
  const count = countUntil(stepTimes, timeS);
  if (count < played.count) Object.assign(played, { count: 0, where: new Map() });
  for (; played.count < count; played.count++) {
    const [pallet, place] = [stepPallets[played.count], stepPlaces[played.count]];
    if (place < 0) played.where.delete(pallet);
    else played.where.set(pallet, place);
  }
  const on = new Map();
  for (const [pallet, at] of played.where) {
    const place = data.replay.places[at];
    on.set(place, [...(on.get(place) ?? []), data.replay.pallets[pallet]]);
  }
  return on;
}

/** The moment that the replay and the timelines show. */
const moment = {
  timeS: 0,
  watchers: [],
  set(timeS) {
    this.timeS = clamp(timeS, 0, END_S);
    for (const watcher of this.watchers) watcher();
  },
};
