import { newId, path, post } from "../core/api.js";
import { t } from "../core/language.js";
import { inspect } from "../core/route.js";
import * as field from "./fields.js";

const MAX_FILE_BYTES = 5 << 20; // as base64, it must fit into a request

export function create({ pallet, from } = {}) {
  let madeUp = null; // kept until it is taken, so that sending again after a lost answer makes no second task
  return {
    label: t("New task"),
    confirm: t("Create task"),
    icon: "plus",
    text: t("The task starts when its pallet is read at the source. Haulway chooses the way."),
    fields: [
      field.code("pallet", t("Pallet code"), { value: pallet }),
      field.station("from", t("From"), { value: from, half: true }),
      field.station("to", t("To"), { half: true }),
      field.code("id", t("Task id"), { optional: true, half: true, hint: t("Made up if left empty.") }),
      field.priority(null, { optional: true, half: true }),
    ],
    async run(values) {
      const id = values.id ?? (madeUp ??= `M-${newId().toUpperCase()}`);
      const task = await post("tasks", { ...values, id }).catch((error) => {
        error.message = error.message.replace(`task ${id}: `, ""); // nobody has seen a made-up id yet
        throw error;
      });
      madeUp = null;
      inspect("task", task.id);
      return task;
    },
    done: (task) => t("Task {id} is created.", { id: task.id }),
  };
}

const base64Of = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split("base64,")[1] ?? "");
    reader.onerror = () => reject(new Error(t("The file has changed or is gone. Choose it again.")));
    reader.readAsDataURL(file);
  });

export const importFile = () => ({
  label: t("Import"),
  title: t("Import tasks"),
  icon: "upload",
  text: t(
    "A CSV or Excel file with the columns task, pallet, from and to, and optionally priority. If any row is wrong, no task is created.",
  ),
  fields: [
    // Emptied before each choice, or the browser would keep the old content of a file that was corrected.
    {
      name: "file",
      label: t("File"),
      type: "file",
      accept: ".csv,.tsv,.txt,.xlsx,.xls,.ods",
      onClick: (event) => void (event.target.value = ""),
    },
    {
      name: "encoding",
      label: t("Encoding of a CSV file"),
      optional: true,
      options: [
        ["", "UTF-8"],
        ["gb18030", t("Chinese (GB 18030)")],
        ["cp1252", t("Western (Windows-1252)")],
        ["utf-16", "UTF-16"],
      ],
    },
  ],
  async run({ file, encoding }) {
    if (file.size > MAX_FILE_BYTES)
      throw new Error(t("The file is larger than {size} MiB.", { size: MAX_FILE_BYTES >> 20 }));
    return post("task-files", { content: await base64Of(file), name: file.name.slice(0, 200), encoding });
  },
  done({ items }) {
    const count = items.filter((item) => item.created).length;
    const known =
      count < items.length
        ? ` ${t("{count} was there already.|{count} were there already.", { count: items.length - count })}`
        : "";
    return t("{count} task is created.|{count} tasks are created.", { count }) + known;
  },
});

const change = (id, what) => (values) => post(path`tasks/${id}/${what}`, values);

export const hold = (id) => ({
  label: t("Hold"),
  title: t("Hold task {id}", { id }),
  icon: "pause",
  text: t("The pallet stays where it is or, if it would be in the way there, is set down nearby."),
  fields: [field.reason(true)],
  run: change(id, "hold"),
  done: t("Task {id} is held.", { id }),
});

export const release = (id) => ({
  label: t("Release"),
  icon: "play",
  run: change(id, "release"),
  done: t("Task {id} goes on.", { id }),
});

export const redirect = (id) => ({
  label: t("Redirect"),
  title: t("Redirect task {id}", { id }),
  icon: "arrow",
  fields: [field.station("to", t("New destination"))],
  run: change(id, "redirect"),
  done: t("Task {id} has a new destination.", { id }),
});

export const reprioritise = (id, priority) => ({
  label: t("Priority"),
  title: t("Priority of task {id}", { id }),
  confirm: t("Set priority"),
  icon: "up",
  fields: [field.priority(priority)],
  run: change(id, "priority"),
  done: t("The priority is set."),
});

export const locate = (id, place) => ({
  label: place ? t("Confirm that it is here") : t("Say where it is"),
  title: t("Where is the pallet of task {id}?", { id }),
  confirm: t("Confirm place"),
  icon: "pin",
  text: t("Go and look first. The task goes on from the place that you confirm."),
  fields: [field.station("place", t("Station, vehicle or hoist"), { value: place })],
  run: change(id, "locate"),
  done: t("Task {id} goes on.", { id }),
});

export const confirmLost = (id) => ({
  label: t("Confirm lost"),
  title: t("Is the pallet of task {id} lost?", { id }),
  icon: "warning",
  danger: true,
  text: t("Only if it has left the plant. The task ends as cancelled, and the warehouse system is told."),
  fields: [field.reason(true)],
  run: change(id, "lost"),
  done: t("Task {id} is cancelled.", { id }),
});

export const cancel = (id) => ({
  label: t("Cancel task"),
  title: t("Cancel task {id}?", { id }),
  icon: "close",
  danger: true,
  text: t("A pallet that is under way is first set down on a free station. This cannot be undone."),
  fields: [field.reason(true)],
  run: change(id, "cancel"),
  done: (task) =>
    task.finished_unix_s
      ? t("Task {id} is cancelled.", { id })
      : t("Task {id} ends once its pallet is set down.", { id }),
});
