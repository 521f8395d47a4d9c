// Calls to the server. None is ever sent again by itself: a person decides that.
import { Cell, useCell } from "./cell.js";
import { useEffect, useState } from "./html.js";

const READ_LIMIT_S = 15;
const COMMAND_LIMIT_S = 75; // a stop may take 60 s to be proved

export class Refusal extends Error {
  constructor(reason, detail) {
    super(detail);
    this.reason = reason;
  }
}

/** Rises with each command, so that whatever is on the screen is read again. */
export const commands = new Cell(0);

/** A template tag that escapes each name, as in path`tasks/${id}/hold`. */
export const path = (pieces, ...names) => String.raw(pieces, ...names.map(encodeURIComponent));

export function url(route, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  return `/api/v1/${route}${String(given) && `?${given}`}`;
}

async function call(address, options, limitS) {
  let response, body;
  try {
    response = await fetch(address, { ...options, signal: AbortSignal.timeout(limitS * 1000) });
    body = response.status === 204 ? null : await response.json();
  } catch {
    throw new Refusal("NO_ANSWER", "");
  }
  if (!response.ok) throw new Refusal(body.reason, body.detail);
  return body;
}

export const get = (route, query, limitS = READ_LIMIT_S) => call(url(route, query), {}, limitS);

export async function post(route, body = {}, headers = {}) {
  const options = { method: "POST", priority: "high", body: JSON.stringify(body) };
  try {
    headers = { "content-type": "application/json", ...headers };
    return await call(url(route), { ...options, headers }, COMMAND_LIMIT_S);
  } finally {
    commands.set(commands.value + 1);
  }
}

/** Reads a route now and every `everyS`, while it is shown. `query` may be a function, asked each time. */
export function useRead(route, query, everyS, key = url(route, query)) {
  const [state, setState] = useState({});
  const commanded = useCell(commands);
  useEffect(() => {
    let timer;
    let wanted = true;
    async function read(first) {
      if (first || !document.hidden) {
        try {
          const data = await get(route, typeof query === "function" ? query() : query);
          if (wanted) setState({ key, data });
        } catch (error) {
          if (wanted) setState((old) => ({ key, data: old.key === key ? old.data : undefined, error }));
          if (error.reason?.endsWith("NOT_FOUND")) return;
        }
      }
      if (wanted && everyS) timer = setTimeout(read, everyS * 1000);
    }
    if (route) read(true);
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [key, everyS, commanded]);
  return state.key === key ? state : {};
}

export const newId = () => crypto.getRandomValues(new Uint32Array(1))[0].toString(36).padStart(7, "0");
