// Who is at this console, and which site it shows.
import { get, post } from "./api.js";
import { Cell } from "./cell.js";
import { Site } from "./site.js";

/** Undefined until the server has answered, and null if it wants a sign-in. */
export const session = new Cell();
export const site = new Cell();
export const isDemo = new Cell(false);

export async function connect() {
  const demo = get("demo").catch(() => null);
  const [who, layout] = await Promise.all([get("session"), get("layout", {}, 60)]);
  isDemo.set(Boolean(await demo));
  site.set(new Site(layout));
  session.set(who);
}

export const mayOperate = () => Boolean(session.value?.roles.includes("operator"));

export const signIn = (token) => post("sign-in", {}, { authorization: `Bearer ${token}` });

export async function signOut() {
  await post("sign-out");
  session.set(null);
}
