// The case dialog: the selected probe's shortlist, and the open case's reviews, searches and exports.

/** @import { Probe, ShortlistEntry } from "./probe.js" */
/** @import { CaseContents, Opinion, Photo, Review, StoredSearch } from "./types.js" */
import { buildUrl, deleteResource, getFaceUrl, postForm } from "./api.js";
import { getCandidatePhotos } from "./candidate_list.js";
import { describeSaveError } from "./case_header.js";
import { getCasePath, runCaseAction, saveWorkspace } from "./case_sync.js";
import { createActionButton, createIconButton, createName, downloadFile } from "./components.js";
import { promptWithForm } from "./confirm_dialogs.js";
import {
  bindAction,
  createElement,
  findElements,
  getButton,
  getDialog,
  getElement,
  getInput,
  setChildren,
  setContent,
  setFieldText,
  setOptionalText,
} from "./dom.js";
import { hasErrorCode, WorkbenchError } from "./errors.js";
import { addListener } from "./events.js";
import { formatCount, formatTimestamp, joinDetails } from "./format.js";
import { galleryInfo } from "./gallery_info.js";
import { VERDICT_LABELS } from "./review.js";
import { showStoredSearch } from "./search.js";
import { createSharedImageLabel } from "./shared_images.js";
import { editCaseField, getSelectedProbe, workspace } from "./state.js";
import { requireValue } from "./utils.js";

const MAX_SHARED_NAME_COUNT = 20;
const MAX_FILE_NAME_REFERENCE_LENGTH = 80;

const dialog = getDialog("case");
const examinerInput = getInput("case-examiner");

/**
 * The elements of each entry. They persist across renders, so that a note keeps its focus and caret.
 * @type {WeakMap<ShortlistEntry, ReturnType<typeof createEntryElements>>}
 */
const elementsByEntry = new WeakMap();

function renderDialog() {
  const { storedCase, selectedProbe: probe } = workspace;
  setContent("case-title", storedCase ? ["Case ", createName(storedCase.reference)] : "Case report");
  setOptionalText(getElement("case-save-error"), describeSaveError());
  getElement("examiner-row").hidden = galleryInfo.users.length > 0;
  setFieldText(examinerInput, workspace.examiner.value);
  examinerInput.readOnly = workspace.isClosed;
  setContent("shortlist-title", "Shortlist", probe && [" for ", createName(probe.title)]);
  const rows = probe?.listedEntries.map((entry) => renderEntry(probe, entry)) ?? [];
  setContent(
    "shortlist",
    rows.length ? rows : createElement("li.hint", {}, "Nobody yet. Star a candidate to add them."),
  );
  for (const section of findElements(dialog, ".requires-case")) section.hidden = !storedCase;
  getButton("save-csv").disabled = !probe?.candidateList;
  getButton("save-report").disabled = !storedCase && !probe?.candidateList;
  if (storedCase) renderCaseSections(storedCase);
}

/** @param {CaseContents} storedCase */
function renderCaseSections({ reviews, searches, tried: searchCount }) {
  const requestRow = !workspace.isClosed && createElement("li", {}, createReviewRequestControl());
  setContent("case-reviews", reviews.map(createReviewRow), requestRow);
  setContent(
    "case-search-count",
    `${formatCount(searchCount, "search was", "searches were")} tried.`,
    searchCount > 1 && " A chance holds for one search, so each further try weakens it.",
  );
  setContent("case-searches", searches.toReversed().map(createSearchRow));
}

/** @param {ShortlistEntry} entry */
function createEntryElements(entry) {
  const faceImage = createElement("img.face-thumbnail", { alt: "" });
  const heading = createElement("div");
  const opinionList = createElement("div");
  const noteField = createElement("textarea", { rows: 2, maxLength: 20_000, placeholder: "Note" });
  noteField.oninput = () => editCaseField(entry.note, noteField.value);
  const unlistButton = createIconButton("close", "", () => editCaseField(entry.listed, false));
  const row = createElement(
    "li",
    {},
    faceImage,
    createElement("div.grow", {}, heading, noteField, opinionList),
    unlistButton,
  );
  return { row, faceImage, heading, noteField, opinionList, unlistButton };
}

/**
 * Update and return the row of `entry`.
 * @param {Probe} probe
 * @param {ShortlistEntry} entry
 */
function renderEntry(probe, entry) {
  const elements = elementsByEntry.get(entry) ?? createEntryElements(entry);
  elementsByEntry.set(entry, elements);
  const { row, faceImage, heading, noteField, opinionList, unlistButton } = elements;
  const { subject, photo } = entry;
  if (photo && faceImage.getAttribute("src") !== getFaceUrl(photo)) faceImage.src = getFaceUrl(photo);
  faceImage.hidden = !photo;
  setChildren(heading, createEntryHeading(probe, entry));
  setFieldText(noteField, entry.note.value);
  noteField.hidden = !subject;
  noteField.ariaLabel = `Note on ${subject}`;
  noteField.readOnly = unlistButton.hidden = workspace.isClosed;
  unlistButton.title = unlistButton.ariaLabel = `Take ${subject ?? "them"} off the shortlist`;
  setChildren(opinionList, entry.opinions.map(createOpinion));
  return row;
}

/**
 * Return the candidate of `entry` in the displayed list, with the other subjects of its image, or null.
 * @param {Probe} probe
 * @param {ShortlistEntry} entry
 */
function findEntryCandidate(probe, entry) {
  if (!probe.candidateList) return null;
  const { details, result } = probe.candidateList;
  /** @param {Photo} photo */
  const isEntryPhoto = (photo) => probe.findEntry(photo) === entry;
  const index = details.findIndex((detail) => getCandidatePhotos(detail).some(isEntryPhoto));
  if (index < 0) return null;
  const { rank, score } = result.candidates[index];
  const otherPhotos = getCandidatePhotos(details[index]).filter((photo) => !isEntryPhoto(photo));
  return { rank, score, otherSubjects: otherPhotos.map(({ subject }) => subject) };
}

/**
 * @param {Probe} probe
 * @param {ShortlistEntry} entry
 */
function createEntryHeading(probe, entry) {
  const candidate = findEntryCandidate(probe, entry);
  const rankText = candidate
    ? `rank ${candidate.rank}, score ${candidate.score.toFixed(3)}`
    : "not in the list on screen";
  const status = createElement("span.hint", {}, rankText, !entry.photo && ", and the photo has been removed");
  return [
    entry.subject ? [createElement("strong", {}, createName(entry.subject)), " ", status] : "Removed from the gallery",
    createSharedImageLabel(candidate?.otherSubjects ?? [], MAX_SHARED_NAME_COUNT),
  ];
}

/** @param {Opinion} opinion */
function createOpinion({ reviewer, verdict, note }) {
  const heading = createElement("strong", {}, `${reviewer}: ${VERDICT_LABELS[verdict]}`);
  return createElement("p.opinion", {}, heading, note && `\n${note}`);
}

/** @param {Review} review */
function createReviewRow({ id, reviewer, given: submittedAt, blind: isBlind }) {
  const blindness = isBlind ? "without having opened the case" : "after having opened the case, so not blind";
  const status = submittedAt
    ? `${reviewer} gave their view at ${formatTimestamp(submittedAt)} UTC, ${blindness}.`
    : `${reviewer} has been asked.`;
  const withdrawReview = () => runCaseAction(() => deleteResource(getCasePath(`/reviews/${id}`)));
  const withdrawButton = !submittedAt && createActionButton("Withdraw", withdrawReview, "button.link");
  return createElement("li", {}, createElement("span.grow", {}, status), withdrawButton);
}

function createReviewRequestControl() {
  const reviewers = galleryInfo.users.filter((user) => user !== galleryInfo.user);
  if (!reviewers.length) {
    return createElement("span.hint", {}, "A second examiner needs a link of their own. A custodian can add users.");
  }
  return createActionButton("Ask a second examiner", () => promptForReviewer(reviewers), "button.link");
}

/** @param {string[]} reviewers */
function promptForReviewer(reviewers) {
  const options = reviewers.map((reviewer) => createElement("option", { value: reviewer }, reviewer));
  const select = createElement("select", {}, options);
  const explanation = "They see the shortlisted faces, and nothing else of the case until they have given their view.";
  const body = [createElement("p", {}, explanation), createElement("label", {}, "Reviewer ", select)];
  return promptWithForm("Ask for a review", body, "Ask", async () => {
    try {
      await runCaseAction(() => postForm(getCasePath("/reviews"), { reviewer: select.value }));
      return null;
    } catch (error) {
      if (hasErrorCode(error, "nothing_to_review")) return "Shortlist someone for them to review first.";
      throw error;
    }
  });
}

/** @param {StoredSearch} search */
function createSearchRow(search) {
  const probe = requireValue(workspace.findProbe(search.probe), `probe ${search.probe}`);
  const description = joinDetails([
    formatTimestamp(search.time),
    search.user,
    probe.title,
    search.where.join(" and "),
    search.ignored.length > 0 && `ignoring ${search.ignored.join(", ")}`,
  ]);
  const showList = () => showStoredSearch(search).then(() => dialog.close());
  const showButton = !probe.removed.value && createActionButton(`Show list ${search.number}`, showList, "button.link");
  return createElement("li", {}, createElement("span.grow", {}, description), showButton);
}

/**
 * Download an export of the workspace. A case's export is built from its stored searches, so they must be saved.
 * @param {"html" | "csv" | "zip"} format
 * @param {string} fileNamePrefix
 */
async function exportWorkspace(format, fileNamePrefix) {
  const isSaved = await saveWorkspace();
  const { storedCase, selectedProbe } = workspace;
  if (!storedCase) return exportWithoutCase(format, `${fileNamePrefix}.${format}`);
  const search = selectedProbe?.candidateList?.search;
  if (!isSaved) throw new WorkbenchError("Some work is not saved yet, so it would be missing.", { code: "unsaved" });
  if (search && !search.id) {
    throw new WorkbenchError("This list is not in the case yet. Search again.", { code: "unsaved" });
  }
  const fileName = `${fileNamePrefix}-${storedCase.reference.slice(0, MAX_FILE_NAME_REFERENCE_LENGTH)}.${format}`;
  return downloadFile(fileName, buildUrl(getCasePath("/export"), { format, search: search?.id ?? [] }));
}

/**
 * Download a report of the selected probe. The server repeats the search, and fails if the gallery has changed.
 * @param {string} format
 * @param {string} fileName
 */
function exportWithoutCase(format, fileName) {
  const { candidateList, listedEntries } = getSelectedProbe();
  const { requestFields, search } = requireValue(candidateList, "probe.candidateList");
  const notesBySubject = listedEntries
    .filter(({ subject }) => subject)
    .map(({ subject, note }) => [subject, note.value]);
  return downloadFile(fileName, "report", {
    ...requestFields,
    notes: workspace.notes.value,
    examiner: workspace.examiner.value,
    shortlist: JSON.stringify(Object.fromEntries(notesBySubject)),
    format,
    version: search.version,
  });
}

addListener("render", () => dialog.open && renderDialog());
getButton("open-case").onclick = () => {
  renderDialog();
  dialog.showModal();
};
examinerInput.oninput = () => editCaseField(workspace.examiner, examinerInput.value);
bindAction("save-report", () => exportWorkspace("html", "case-report"));
bindAction("save-csv", () => exportWorkspace("csv", "candidates"));
bindAction("save-archive", () => exportWorkspace("zip", "case"));
