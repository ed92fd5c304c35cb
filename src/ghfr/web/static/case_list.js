// The cases view: the list of cases, and the alerts that reverse searches have raised for them.

/** @import { Alert, AlertsResponse, CaseStatus, CaseSummary } from "./types.js" */
import { deleteResource, getFaceUrl, getJson, postForm, putJson } from "./api.js";
import { openCase, openEmptyWorkspace, promptForReference } from "./case_prompts.js";
import { createCase, refreshCase, saveWorkspace } from "./case_sync.js";
import {
  createActionButton,
  createHint,
  createName,
  createNotices,
  renderPagination,
  showToast,
} from "./components.js";
import { confirmRemoval } from "./confirm_dialogs.js";
import { bindAction, bindSearchInput, createElement, getInput, getSelect, setContent } from "./dom.js";
import { formatCount, formatShortTimestamp, joinDetails } from "./format.js";
import { repeatSearch } from "./search.js";
import { getSelectedProbe, resetWorkspace, selectProbe, workspace } from "./state.js";

const statusSelect = getSelect("cases-status");

/** The latest request's query. Responses to earlier ones are discarded. */
let latestQuery = { text: "", offset: 0, limit: 25 };

/**
 * Load and render the cases and alerts.
 * @param {{ text?: string, offset?: number }} queryChanges
 * @returns {Promise<void>}
 */
export async function showCases(queryChanges = {}) {
  const query = { ...latestQuery, ...queryChanges };
  latestQuery = query;
  /** @type {[{ total: number, cases: CaseSummary[] }, AlertsResponse]} */
  const [{ total, cases }, { alerts }] = await Promise.all([
    getJson("cases", { ...query, status: statusSelect.value || [] }),
    getJson("alerts"),
  ]);
  if (query !== latestQuery) return;
  if (total && !cases.length) return showCases({ offset: 0 });
  const emptyMessage = query.text || statusSelect.value ? "No such case was found." : "There are no cases yet.";
  setContent("cases-count", formatCount(total, "case"));
  setContent("cases", total ? cases.map(createCaseRow) : createElement("li.hint", {}, emptyMessage));
  setContent("alerts", alerts.map(createAlertRow));
  setContent("alert-count", alerts.length + cases.filter(({ review }) => review === "awaited").length);
  renderPagination("cases-pagination", query, total, (offset) => showCases({ offset }));
}

/**
 * Return a button whose accessible name is `label` followed by `labelSuffix`, which distinguishes the rows.
 * @param {string} label
 * @param {string} labelSuffix
 * @param {() => unknown} action
 */
function createRowButton(label, labelSuffix, action, isPrimary = false) {
  const button = createActionButton(label, action, isPrimary ? "button.primary" : "button");
  button.ariaLabel = `${label} ${labelSuffix}`;
  return button;
}

/** @param {CaseSummary} summary */
function createCaseRow(summary) {
  const tags = [
    summary.status === "closed" && "Closed",
    summary.review === "awaited" && "Your review is awaited",
    summary.alerts > 0 && formatCount(summary.alerts, "alert"),
  ];
  const details = joinDetails([
    formatCount(summary.probes, "probe"),
    `${formatCount(summary.tried, "search", "searches")} tried`,
    `${summary.shortlisted} shortlisted`,
    ...summary.reviews.map((review) => `${review.given ? "reviewed by" : "awaits"} ${review.reviewer}`),
    `started by ${summary.user}`,
    `changed ${formatShortTimestamp(summary.changed)}`,
  ]);
  const description = createElement(
    "div.grow",
    {},
    createElement("strong", {}, createName(summary.reference)),
    tags.map((tag) => tag && createElement("span.tag", {}, tag)),
    createHint(details),
  );
  return createElement("li.case", {}, description, createElement("div.row", {}, createCaseButtons(summary)));
}

/** @param {CaseSummary} summary */
function createCaseButtons(summary) {
  const { id, reference, status, review } = summary;
  const reviewButton = createRowButton(
    "Review",
    reference,
    () => (location.hash = `review/${id}`),
    review === "awaited",
  );
  if (review === "awaited") return [reviewButton];
  /** @param {CaseStatus} newStatus */
  const setStatus = (newStatus) => runListAction(id, () => putJson(`cases/${id}`, { status: newStatus }));
  const statusButton =
    status === "open"
      ? createRowButton("Close", reference, () => setStatus("closed"))
      : createRowButton("Reopen", reference, () => setStatus("open"));
  return [
    review && reviewButton,
    createRowButton("Open", reference, () => (location.hash = `case/${id}`)),
    !review && statusButton,
    createRowButton("Delete", reference, () => deleteCase(summary)),
  ];
}

/**
 * Save, call `sendRequest` to change the case `caseId`, and reload the list and, if it is open, that case.
 * @param {number} caseId
 * @param {() => Promise<unknown>} sendRequest
 */
async function runListAction(caseId, sendRequest) {
  await saveWorkspace();
  await sendRequest();
  if (workspace.storedCase?.id === caseId) await refreshCase();
  await showCases();
}

/** @param {CaseSummary} summary */
async function deleteCase({ id, reference, probes: probeCount }) {
  const erasedData = `${formatCount(probeCount, "probe")}, searches, notes and reviews`;
  const warning = `This erases its ${erasedData} for good. Its log entries stay.`;
  if (!(await confirmRemoval(`Delete the case ${reference}?`, warning, "Delete"))) return;
  await deleteResource(`cases/${id}`);
  if (workspace.storedCase?.id === id) resetWorkspace();
  await showCases();
}

/**
 * Open the probe of an alert, and search again unless its candidate list already includes the new photo.
 * @param {Alert} alert
 */
async function openAlert({ case: caseId, probe: probeId, photo }) {
  if (workspace.storedCase?.id !== caseId && !(await openCase(caseId))) return;
  location.hash = `case/${caseId}`;
  selectProbe(workspace.findProbe(probeId));
  const probe = getSelectedProbe();
  if (!probe.candidateList?.details.some((detail) => detail.photo.id === photo.id)) repeatSearch(probe);
}

/** @param {Alert} alert */
function createAlertRow(alert) {
  const { photo } = alert;
  const title = [createName(photo.subject), " is new in the top ten of ", createName(alert.reference)];
  const details = joinDetails([
    `rank ${alert.rank} for ${alert.probe_name}`,
    alert.chance !== null && `by chance ${alert.chance_text}`,
    formatShortTimestamp(alert.time),
  ]);
  const dismissAlert = () => runListAction(alert.case, () => deleteResource(`cases/${alert.case}/alerts/${alert.id}`));
  const buttons = [
    createRowButton("Search again", `for ${photo.subject}`, () => openAlert(alert)),
    createRowButton("Dismiss", photo.subject, dismissAlert),
  ];
  return createElement(
    "li.case.alert",
    {},
    createElement("img.face-thumbnail", { src: getFaceUrl(photo), alt: "" }),
    createElement("div.grow", {}, createElement("strong", {}, title), createHint(details)),
    createElement("div.row", {}, buttons),
  );
}

/** Compare the probes of the open cases with the photos enrolled since the last reverse search. */
async function runReverseSearch() {
  /** @type {AlertsResponse} */
  const { alerts, failures } = await postForm("watch");
  const messages = failures.map(({ image, reason }) => `${image} was not watched: ${reason}`);
  setContent("reverse-search-notices", createNotices(messages));
  await showCases();
  showToast(`${formatCount(alerts.length, "new alert")}.`);
}

bindAction("new-case", async () => {
  if (!(await openEmptyWorkspace())) return;
  if (await promptForReference("New case", "Start", createCase)) location.hash = "search";
});
bindAction("no-case", async () => {
  if (await openEmptyWorkspace()) location.hash = "search";
});
bindAction("run-reverse-search", runReverseSearch);
bindSearchInput(getInput("cases-query"), (text) => showCases({ text, offset: 0 }));
statusSelect.onchange = () => showCases({ offset: 0 });
