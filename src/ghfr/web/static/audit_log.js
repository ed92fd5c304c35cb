// The audit log view.

/** @import { AuditLogEntry, JsonValue, Subject, SubjectPage } from "./types.js" */
import { buildUrl, getJson } from "./api.js";
import { createName, downloadFile, renderPagination } from "./components.js";
import { bindAction, createElement, getInput, getTypedElement, setContent } from "./dom.js";
import { formatTimestamp } from "./format.js";

const PAGE_SIZE = 50;
const MAX_VALUE_COUNT = 8; // per detail; the CSV export has all of them
const MAX_SUGGESTION_COUNT = 8;
const SHA256_PATTERN = /^[0-9a-f]{64}$/;
const DIGEST_PREFIX_LENGTH = 12;
const CSV_ONLY_DETAILS = ["model", "landmarks"];

const filterForm = getTypedElement("log-filters", HTMLFormElement);
const subjectInput = getInput("log-subject");

let latestRequestId = 0;

/** Return the non-empty fields of the filter form. */
const readFilters = () => Object.fromEntries([...new FormData(filterForm)].filter(([, value]) => value));

/** Load and render the entries from `offset`. */
export async function showAuditLog(offset = 0) {
  const requestId = ++latestRequestId;
  const subject = subjectInput.value;
  const query = { offset, limit: PAGE_SIZE, ...readFilters() };
  /** @type {{ total: number, entries: AuditLogEntry[] }} */
  const { total, entries } = await getJson("log", query);
  if (requestId !== latestRequestId) return;
  const suggestions = !total && subject ? await createSubjectSuggestions(subject) : null;
  if (requestId !== latestRequestId) return;
  const emptyCell = createElement("td.hint", { colSpan: 5 }, "There are no such entries.", suggestions);
  setContent("log-entries", total ? entries.map(createEntryRow) : createElement("tr", {}, emptyCell));
  renderPagination("log-pagination", query, total, showAuditLog);
}

/** @param {Subject} subjectRecord */
function createSuggestionButton({ subject }) {
  const button = createElement("button.chip", {}, createName(subject));
  button.onclick = () => {
    subjectInput.value = subject;
    showAuditLog();
  };
  return button;
}

/**
 * Return buttons for the subjects that match `text` in any spelling, since the log is indexed by exact name.
 * @param {string} text
 */
async function createSubjectSuggestions(text) {
  /** @type {SubjectPage} */
  const { people: subjects } = await getJson("people", { text, limit: MAX_SUGGESTION_COUNT });
  const buttons = subjects.filter(({ subject }) => subject !== text).map(createSuggestionButton);
  return buttons.length ? createElement("div.chips", {}, "Did you mean", buttons) : null;
}

/**
 * Return `value` as a flat list of strings. An object, such as an edit's old or new values, becomes "column=value".
 * @param {JsonValue} value
 * @returns {string[]}
 */
function flattenDetail(value) {
  if (value === null) return [];
  if (Array.isArray(value)) return value.flatMap(flattenDetail);
  if (typeof value !== "object") return [String(value)];
  return Object.entries(value).map(([column, columnValue]) => `${column}=${columnValue ?? ""}`);
}

/**
 * Return an abbreviated detail of an entry, or null if it has no values.
 * @param {string} name
 * @param {string[]} values
 */
function createDetail(name, values) {
  if (!values.length) return null;
  const texts = values
    .slice(0, MAX_VALUE_COUNT)
    .map((value) => (SHA256_PATTERN.test(value) ? `${value.slice(0, DIGEST_PREFIX_LENGTH)}…` : value));
  if (values.length > MAX_VALUE_COUNT) texts.push(`and ${values.length - MAX_VALUE_COUNT} more`);
  const label = createElement("span.hint", {}, name);
  return createElement("span.log-detail", { title: values.join(", ") }, label, " ", createName(texts.join(", ")));
}

/** @param {AuditLogEntry} entry */
function createEntryRow({ time, user, interface: interfaceName, action, ...details }) {
  const detailElements = Object.entries(details)
    .filter(([name]) => !CSV_ONLY_DETAILS.includes(name))
    .map(([name, value]) => createDetail(name, flattenDetail(value)));
  const cells = [formatTimestamp(time), user, interfaceName, createElement("strong", {}, action), detailElements];
  return createElement(
    "tr",
    {},
    cells.map((cell) => createElement("td", {}, cell)),
  );
}

filterForm.onchange = () => showAuditLog();
bindAction("save-log", () => downloadFile("audit-log.csv", buildUrl("log.csv", readFilters())));
