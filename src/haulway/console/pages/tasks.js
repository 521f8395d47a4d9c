import { create, importFile } from "../actions/tasks.js";
import { url, useRead } from "../core/api.js";
import { time } from "../core/format.js";
import { html, useState } from "../core/html.js";
import { t } from "../core/language.js";
import { refine } from "../core/route.js";
import { TASK, taskLook } from "../core/words.js";
import { Do } from "../ui/action.js";
import { Icon } from "../ui/icon.js";
import { Badge, Card, Empty, Name, PageHead, Pager, Pending, SearchBox, Table, Tabs } from "../ui/parts.js";
import { Progress } from "./overview.js";

const PAGE_SIZE = 50;

function arrival(task) {
  if (task.finished_unix_s) return time(task.finished_unix_s);
  return (
    task.eta_unix_s &&
    html`
      <span class="muted">${`≈ ${time(task.eta_unix_s)}`}</span>
    `
  );
}

function List({ filter }) {
  const [trail, setTrail] = useState([]);
  const read = useRead("tasks", { ...filter, newest_first: true, limit: PAGE_SIZE, after: trail.at(-1) }, 2);
  const columns = [
    [
      t("Task"),
      (task) => html`
        <${Name} name=${task.id} kind="task" />
      `,
    ],
    [t("Pallet"), (task) => task.pallet, "code"],
    [t("From"), (task) => task.from],
    [t("To"), (task) => task.to],
    [
      t("Status"),
      (task) => html`
        <${Badge} look=${taskLook(task)} />
      `,
    ],
    [
      t("Legs"),
      (task) => html`
        <${Progress} legs=${task.legs} />
      `,
      "minor",
    ],
    [t("Now on"), (task) => (task.finished_unix_s ? null : task.location), "extra"],
    [t("Created"), (task) => time(task.created_unix_s), "number extra"],
    [t("Arrival"), arrival, "number minor"],
  ];
  const filtered = filter.status || filter.text;
  return html`
    <${Pending} read=${read} />
    ${
      read.data?.items.length > 0 &&
      html`
        <${Table} columns=${columns} rows=${read.data.items} opens=${(task) => ["task", task.id]} />
      `
    }
    ${
      read.data?.items.length === 0 &&
      (filtered
        ? html`
            <${Empty} icon="search" title=${t("No task matches")}>
              ${t("The search takes the start of a task's id or of a pallet's code.")}
            <//>
          `
        : html`
            <${Empty} icon="tasks" title=${t("No tasks yet")}>
              ${t("Create one, import a list, or let your warehouse system send them.")}
            <//>
          `)
    }
    <${Pager} trail=${trail} next=${read.data?.next} onChange=${setTrail} />
  `;
}

export function TasksPage({ where }) {
  const filter = { status: where.status, text: where.text?.trim() };
  const statuses = [[undefined, t("All")], ...Object.entries(TASK).map(([status, [label]]) => [status, t(label)])];
  return html`
    <${PageHead} title=${t("Tasks")}>
      <a class="button" href=${url("task-export", filter)} download>
        <${Icon} name="download" />
        ${t("Export")}
      </a>
      <${Do} action=${importFile()} />
      <${Do} action=${create()} kind="primary" />
    <//>
    <${Card} kind="fills">
      <div class="filters">
        <${Tabs}
          label=${t("Status")}
          options=${statuses}
          value=${where.status}
          onChange=${(status) => refine({ status })}
        />
        <${SearchBox}
          label=${t("Task id or pallet code")}
          value=${where.text ?? ""}
          onInput=${(text) => refine({ text })}
        />
      </div>
      <${List} key=${JSON.stringify(filter)} filter=${filter} />
    <//>
  `;
}
