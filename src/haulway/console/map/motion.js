// Glides each vehicle from where it is drawn to where it last reported, over the nodes that it has passed
// meanwhile. It never runs ahead of a report.
import { clockSpeed } from "../core/live.js";

const GLIDE_MS = { least: 250, most: 1200 };
const FASTEST_M_S = 5; // anything faster was moved or set by hand, and jumps

const apartM = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
const turn = (from, to) => Math.atan2(Math.sin(to - from), Math.cos(to - from));

export class Motion {
  /** By name: `x`, `y` and `theta` as drawn, `vehicle` as reported, and the `way` that is left between them. */
  poses = new Map();

  constructor(site) {
    this.site = site;
  }

  /** Returns whether any is still gliding. */
  advance(vehicles) {
    const nowMs = performance.now();
    if (vehicles !== this.vehicles) this.#take(vehicles, nowMs);
    let gliding = false;
    for (const pose of this.poses.values()) {
      if (!pose.way.length) continue;
      const share = nowMs >= pose.endMs ? 1 : (nowMs - pose.movedMs) / (pose.endMs - pose.movedMs);
      pose.theta += turn(pose.theta, pose.vehicle.theta ?? 0) * share;
      pose.movedMs = nowMs;
      if (share === 1) Object.assign(pose, { x: pose.vehicle.x, y: pose.vehicle.y, way: [] });
      else goAlong(pose, share);
      gliding = true;
    }
    return gliding;
  }

  #take(vehicles, nowMs) {
    const before = this.poses;
    const reachM = (FASTEST_M_S * clockSpeed() * GLIDE_MS.most) / 1000;
    [this.vehicles, this.poses] = [vehicles, new Map()];
    for (const vehicle of vehicles ?? []) {
      if (vehicle.x == null) continue;
      let pose = before.get(vehicle.name);
      const old = pose?.vehicle;
      if (old?.map !== vehicle.map || apartM(old, vehicle) > reachM) {
        pose = { x: vehicle.x, y: vehicle.y, theta: vehicle.theta ?? 0, way: [], heardMs: nowMs };
      } else if (old.x !== vehicle.x || old.y !== vehicle.y || old.theta !== vehicle.theta) {
        const route = [...old.base, ...old.horizon];
        const passed = vehicle.node === old.node ? [] : route.slice(0, route.indexOf(vehicle.node) + 1);
        if (nowMs > pose.endMs + GLIDE_MS.most) Object.assign(pose, { x: old.x, y: old.y, way: [] }); // a hidden tab draws nothing
        pose.way.push(...this.site.lineThrough(passed), vehicle);
        // A little longer than the gap between reports, so that it does not pause before the next.
        const gapMs = nowMs - pose.heardMs > 2 * GLIDE_MS.most ? 0 : 1.15 * (nowMs - pose.heardMs);
        pose.endMs = nowMs + Math.min(Math.max(gapMs, GLIDE_MS.least), GLIDE_MS.most);
        pose.movedMs = pose.heardMs = nowMs;
      }
      pose.vehicle = vehicle;
      this.poses.set(vehicle.name, pose);
    }
  }
}

function goAlong(pose, share) {
  const { way } = pose;
  let stepM = share * way.reduce((sum, point, at) => sum + apartM(way[at - 1] ?? pose, point), 0);
  while (way.length > 1 && stepM >= apartM(pose, way[0])) {
    stepM -= apartM(pose, way[0]);
    ({ x: pose.x, y: pose.y } = way.shift());
  }
  const part = stepM / (apartM(pose, way[0]) || 1);
  pose.x += (way[0].x - pose.x) * part;
  pose.y += (way[0].y - pose.y) * part;
}
