// One box finds a pallet, a task, a station or a device. A hand scanner types into it from anywhere.
import { get, path } from "../core/api.js";
import { html, useEffect, useRef } from "../core/html.js";
import { t } from "../core/language.js";
import { go, inspect } from "../core/route.js";
import { site } from "../core/session.js";
import { explain } from "../core/words.js";
import { Icon } from "./icon.js";
import { toast } from "./toasts.js";

/** Where a pallet is now goes before what it did in the past. */
async function find(code) {
  const [latest] = (await get("tasks", { pallet: code, newest_first: true, limit: 1 })).items;
  if (latest && !latest.finished_unix_s) return inspect("task", latest.id);
  const holder = (await get("stations")).items.find((station) => station.pallet === code);
  if (holder) return inspect("station", holder.name);
  if (latest) return inspect("task", latest.id);
  const { stations, fleetOf, lifts, conveyors } = site.value;
  const names = [stations, fleetOf, lifts, conveyors].flatMap((kind) => [...kind.keys()]);
  const name = names.includes(code) ? code : names.find((one) => one.toLowerCase() === code.toLowerCase());
  if (name) return inspect(site.value.kindOf(name), name);
  if (
    await get(path`tasks/${code}`).then(
      (task) => task.id === code,
      () => false,
    )
  )
    return inspect("task", code);
  if ((await get("tasks", { text: code, limit: 1 })).items.length) return go({ page: "tasks", text: code });
  toast(t("Nothing is known by the name {code}.", { code }), "warn");
}

export function Find() {
  const input = useRef();
  useEffect(() => {
    // This also keeps the Enter at the end of a scan from pressing whichever button has the focus.
    function catchTyping(event) {
      const typed = event.key?.length === 1 && event.key !== " " && !event.ctrlKey && !event.metaKey && !event.altKey;
      if (typed && !event.defaultPrevented && !event.target.matches("input:not([type=checkbox], [type=file]), select"))
        input.current.focus();
    }
    addEventListener("keydown", catchTyping);
    return () => removeEventListener("keydown", catchTyping);
  }, []);

  function onSubmit(event) {
    event.preventDefault();
    const code = input.current.value.trim();
    input.current.value = "";
    if (code) find(code).catch((error) => toast(explain(error), "bad"));
  }

  const label = t("Scan or find a pallet");
  return html`
    <form class="search find" role="search" onSubmit=${onSubmit}>
      <${Icon} name="scan" />
      <input
        ref=${input}
        type="search"
        aria-label=${label}
        placeholder=${label}
        maxlength="200"
        autocomplete="off"
        autocapitalize="off"
        spellcheck=${false}
      />
    </form>
  `;
}
