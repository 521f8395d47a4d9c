// Glides each vehicle from where it is drawn to where it last reported. It never runs ahead of a report.
import { clockSpeed } from "../core/live.js";

const GLIDE_MS = { least: 250, most: 1200 };
const FASTEST_M_S = 5; // anything faster was moved or set by hand, and jumps

const turn = (from, to) => Math.atan2(Math.sin(to - from), Math.cos(to - from));

export class Motion {
  /** By name: { x, y, theta } as drawn, and `vehicle` as reported. */
  poses = new Map();

  /** Returns whether any is still gliding. */
  advance(vehicles) {
    const nowMs = performance.now();
    if (vehicles !== this.vehicles) this.#take(vehicles, nowMs);
    let gliding = false;
    for (const pose of this.poses.values()) {
      const { from, vehicle } = pose;
      if (!from) continue;
      const share = Math.min((nowMs - pose.sinceMs) / pose.glideMs, 1);
      pose.x = from.x + (vehicle.x - from.x) * share;
      pose.y = from.y + (vehicle.y - from.y) * share;
      pose.theta = from.theta + turn(from.theta, vehicle.theta ?? 0) * share;
      if (share === 1) pose.from = null;
      gliding = true;
    }
    return gliding;
  }

  #take(vehicles, nowMs) {
    const before = this.poses;
    [this.vehicles, this.poses] = [vehicles, new Map()];
    for (const vehicle of vehicles ?? []) {
      if (vehicle.x == null) continue;
      let pose = before.get(vehicle.name);
      const old = pose?.vehicle;
      const reachM = (FASTEST_M_S * clockSpeed() * GLIDE_MS.most) / 1000;
      if (old?.map !== vehicle.map || Math.hypot(old.x - vehicle.x, old.y - vehicle.y) > reachM) {
        pose = { x: vehicle.x, y: vehicle.y, theta: vehicle.theta ?? 0, sinceMs: nowMs, from: null };
      } else if (old.x !== vehicle.x || old.y !== vehicle.y || old.theta !== vehicle.theta) {
        // A little longer than the gap between reports, so that it does not pause before the next.
        const gapMs = nowMs - pose.sinceMs;
        pose.glideMs = gapMs > 2 * GLIDE_MS.most ? GLIDE_MS.least : Math.min(Math.max(1.15 * gapMs, GLIDE_MS.least), GLIDE_MS.most);
        [pose.from, pose.sinceMs] = [{ x: pose.x, y: pose.y, theta: pose.theta }, nowMs];
      }
      pose.vehicle = vehicle;
      this.poses.set(vehicle.name, pose);
    }
  }
}
