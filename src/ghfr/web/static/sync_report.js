// Presents the result of a manifest synchronization or of its dry run.

/** @import { Photo, SyncChange, SyncResult } from "./types.js" */
import { createHint, createName, createNotices } from "./components.js";
import { createElement } from "./dom.js";
import { formatCount, formatInteger, formatSubjectCount } from "./format.js";

const MAX_ROW_COUNT = 200;
const MAX_NAMED_SUBJECT_COUNT = 10;
const CHANGE_LABELS = { add: "Add", move: "Move to", landmarks: "New points for", cell: "Edit" };
const RETENTION_REASON = "its replacement is unusable or in doubt, or it was moved by hand";

/**
 * Return the `left_photos` of a dry run whose erasure depends on an incoming image. A dry run decodes no image, so it
 * cannot tell whether that replacement gets a label warning. The replacement may have another file name.
 * @param {SyncResult} result
 */
function findConditionallyErasedPhotos({ left_photos: unlistedPhotos, replaced, changes }) {
  const replacedIds = new Set(replaced);
  const incomingChanges = changes.filter((change) => change.what === "add" || change.what === "move");
  const receivingSubjects = new Set(incomingChanges.map(({ subject }) => subject));
  return new Set(unlistedPhotos.filter(({ id, subject }) => replacedIds.has(id) || receivingSubjects.has(subject)));
}

/**
 * Return a summary of what applying `dryRunResult` would erase.
 * @param {SyncResult} dryRunResult
 */
export function createErasureSummary(dryRunResult) {
  const erasedSubjects = dryRunResult.left;
  const conditionalCount = findConditionallyErasedPhotos(dryRunResult).size;
  const certainCount = dryRunResult.left_photos.length - conditionalCount;
  const countTexts = [
    erasedSubjects.length > 0 && formatSubjectCount(erasedSubjects.length),
    certainCount > 0 && formatCount(certainCount, erasedSubjects.length ? "other photo" : "photo"),
  ].filter(Boolean);
  const names = erasedSubjects
    .slice(0, MAX_NAMED_SUBJECT_COUNT)
    .map((subject) => createElement("li", {}, createName(subject)));
  const unnamedCount = erasedSubjects.length - names.length;
  const remainder = unnamedCount > 0 && createElement("li.hint", {}, `and ${unnamedCount} more`);
  const condition = conditionalCount === 1 ? "its replacement is" : "their replacements are";
  const replacedCountText = formatCount(conditionalCount, "replaced photo");
  const conditionalText = `${replacedCountText} will be erased unless ${condition} in doubt.`;
  return [
    countTexts.length > 0 && createElement("p", {}, `${countTexts.join(" and ")} will be erased for good.`),
    names.length > 0 && createElement("ul", {}, names, remainder),
    conditionalCount > 0 && createElement("p", {}, conditionalText),
  ];
}

/** @param {SyncChange} change */
function describeChange({ what: kind, image, column, old: oldValue, new: newValue }) {
  if (kind === "cell") return `${column}: ${oldValue ?? "(blank)"} → ${newValue ?? "(blank)"}`;
  return kind === "move" ? `from ${oldValue}` : image;
}

/**
 * Return the [action, subject or image, details] of each row of the report.
 * @param {SyncResult} result
 * @param {boolean} isDryRun
 */
function listReportRows(result, isDryRun) {
  const retainedIds = new Set(result.retained.map(({ id }) => id));
  const conditionalPhotos = isDryRun && result.removed ? findConditionallyErasedPhotos(result) : null;
  const removalLabel = result.removed ? "Erase" : "Has left";

  /** @param {Photo} photo */
  function describeUnlistedPhoto(photo) {
    const image = result.replaced.includes(photo.id) ? `the earlier ${photo.image}` : photo.image;
    if (!conditionalPhotos?.has(photo)) return [removalLabel, photo.subject, image];
    return ["Replace", photo.subject, `${image}: erased unless its replacement is in doubt`];
  }

  return [
    ...result.left.map((subject) => [removalLabel, subject, "with all their photos"]),
    ...result.left_photos.filter(({ id }) => !retainedIds.has(id)).map(describeUnlistedPhoto),
    ...result.retained.map(({ subject, image }) => ["Kept", subject, `${image}: ${RETENTION_REASON}`]),
    ...result.failures.map(({ image, reason }) => ["Not usable", image, reason]),
    ...result.changes.map((change) => [CHANGE_LABELS[change.what], change.subject, describeChange(change)]),
  ];
}

/**
 * @param {SyncResult} result
 * @param {boolean} isDryRun
 */
function formatTotals({ added, updated, unchanged, retained }, isDryRun) {
  const totals = [
    `${formatInteger(added)} ${isDryRun ? "to add" : "added"}`,
    `${formatInteger(updated)} ${isDryRun ? "to update" : "updated"}`,
    `${formatInteger(unchanged)} unchanged`,
  ];
  if (retained.length) totals.push(`${formatInteger(retained.length)} kept`);
  return `${isDryRun ? "Nothing has changed yet" : "Done"}. Photos: ${totals.join(", ")}.`;
}

/** @param {string[]} texts */
function createTableRow(texts) {
  const cells = texts.map((text) => createElement("td", {}, createName(text)));
  return createElement("tr", {}, cells);
}

/**
 * Return the totals, notices and table of changes of `result`.
 * @param {SyncResult} result
 * @param {{ isDryRun: boolean }} options
 */
export function createSyncReport(result, { isDryRun }) {
  const rows = listReportRows(result, isDryRun);
  const notices = result.notices.filter((_, index) => result.notice_codes[index] !== "retained"); // those are rows
  return [
    createElement("p.status", { role: "status" }, formatTotals(result, isDryRun)),
    createNotices(notices),
    rows.length > 0 && createElement("table", {}, rows.slice(0, MAX_ROW_COUNT).map(createTableRow)),
    rows.length > MAX_ROW_COUNT && createHint(`And ${formatInteger(rows.length - MAX_ROW_COUNT)} more.`),
  ];
}
