// The label checks view ("Doubts"): each photo with a label warning, beside the photo with which it was compared.

/** @import { LabelWarning, LabelWarningPage, Photo } from "./types.js" */
import { getFaceUrl, getJson, putJson } from "./api.js";
import { createActionButton, createHint, createName, renderPagination } from "./components.js";
import { bindAction, createElement, getButton, setContent } from "./dom.js";
import { hasHttpStatus } from "./errors.js";
import { formatCount } from "./format.js";
import { galleryInfo, refreshGalleryInfo } from "./gallery_info.js";
import { fetchPhoto, openSubject } from "./subject_detail.js";
import { mergeSubjects, movePhoto, removePhoto } from "./subject_edits.js";

const TITLES = {
  stranger: "These photos are under one name, but look like different people",
  alias: "These photos are under different names, but look like one person",
  profile: "This is no front view, so searches will seldom find it",
};
const DISMISS_LABELS = { stranger: "Same person", alias: "Different people", profile: "Keep it" };
const FACE_ZOOM = 3;

const query = { offset: 0, limit: 20 };
/** @type {LabelWarning[] | null} The result of the all-pairs duplicate search, while it is displayed. */
let duplicateWarnings = null;

/**
 * Load and render the label warnings from `offset`.
 * @returns {Promise<void>}
 */
export async function showLabelWarnings(offset = query.offset) {
  query.offset = offset;
  /** @type {LabelWarningPage} */
  const { total, doubts: warnings } = duplicateWarnings
    ? await revalidateDuplicates(duplicateWarnings)
    : await getJson("doubts", query);
  if (total && !warnings.length) return showLabelWarnings(0);
  const source = duplicateWarnings ? "among everyone in the gallery" : "from enrolment";
  const emptyRow = createElement("li.hint", {}, "There is nothing to decide.");
  setContent(
    "label-checks-summary",
    `${formatCount(total, "doubt")} ${source}. Photos are searched while they are in doubt.`,
  );
  setContent("find-duplicates", duplicateWarnings ? "Back to enrolment's doubts" : "Compare everyone");
  getButton("find-duplicates").hidden = !Object.values(galleryInfo.models).some(({ shares }) => "network" in shares);
  setContent("label-warnings", total ? warnings.map(createWarningCard) : emptyRow);
  renderPagination("label-checks-pagination", query, total, showLabelWarnings);
}

/**
 * Return the current record of `photo`, or null if it is null or has been erased.
 * @param {Photo | null} photo
 */
async function reloadPhoto(photo) {
  try {
    return photo && (await fetchPhoto(photo.id)).photo;
  } catch (error) {
    if (hasHttpStatus(error, 404)) return null;
    throw error;
  }
}

/**
 * Reload the photos on the current page of `warnings`, drop the resolved warnings, and return that page. The duplicate
 * search is too slow to repeat after each change.
 * @param {LabelWarning[]} warnings
 * @returns {Promise<LabelWarningPage>}
 */
async function revalidateDuplicates(warnings) {
  const pageWarnings = warnings.slice(query.offset, query.offset + query.limit);
  /** @type {Set<LabelWarning>} */
  const resolvedWarnings = new Set();
  for (const warning of pageWarnings) {
    const [photo, other] = await Promise.all([warning.photo, warning.other].map(reloadPhoto));
    if (photo && other && photo.subject !== other.subject) Object.assign(warning, { photo, other });
    else resolvedWarnings.add(warning);
  }
  /** @param {LabelWarning} warning */
  const isUnresolved = (warning) => !resolvedWarnings.has(warning);
  duplicateWarnings &&= duplicateWarnings.filter(isUnresolved);
  return { total: (duplicateWarnings ?? warnings).length, doubts: pageWarnings.filter(isUnresolved) };
}

/** @param {LabelWarning} warning */
function getTitle({ kind, likeness: similarity }) {
  if (kind === "alias" && similarity === 1) {
    return "One image is under different names: a placeholder, an alias or a misfiled photo";
  }
  if (kind === "stranger" && similarity === null) {
    return "This photo replaces an earlier one, and the two have not been compared";
  }
  return TITLES[kind];
}

/**
 * Return one of a warning's photos, with the actions on it.
 * @param {LabelWarning["kind"]} kind
 * @param {Photo} photo
 * @param {Photo | null} otherPhoto
 */
function createPhotoSummary(kind, photo, otherPhoto) {
  const aliasSubject = kind === "alias" ? otherPhoto?.subject : undefined;
  const buttons = [
    aliasSubject && createActionButton("Keep this name for both", () => mergeSubjects(aliasSubject, photo.subject)),
    kind !== "profile" && createActionButton("Move photo", () => movePhoto(photo, aliasSubject)),
    createActionButton("Remove photo", () => removePhoto(photo)),
  ];
  const details = createElement(
    "div",
    {},
    createElement(
      "button.link.name",
      { onclick: () => openSubject(photo.subject, photo.id) },
      createName(photo.subject),
    ),
    createHint([`Photo ${photo.id}`, ...Object.values(photo.metadata)].join(" · ")),
    createElement("div.chips", {}, buttons),
  );
  const image = createElement("img", { src: getFaceUrl(photo, FACE_ZOOM), alt: photo.image });
  return createElement("div.photo-summary", {}, image, details);
}

/** @param {LabelWarning} warning */
async function dismissWarning(warning) {
  await putJson("doubts/dismissed", { photo: warning.photo.id, other: warning.other?.id });
  duplicateWarnings &&= duplicateWarnings.filter((duplicate) => duplicate !== warning);
  await refreshGalleryInfo();
}

/** @param {LabelWarning} warning */
function createWarningCard(warning) {
  const { kind, photo, other: otherPhoto, likeness: similarity } = warning;
  const heading = createElement(
    "div.row",
    {},
    createElement("strong.grow", {}, getTitle(warning)),
    similarity !== null && createElement("span.hint", {}, `likeness ${similarity.toFixed(2)}`),
    createActionButton(DISMISS_LABELS[kind], () => dismissWarning(warning)),
  );
  const summaries = [
    createPhotoSummary(kind, photo, otherPhoto),
    otherPhoto && createPhotoSummary(kind, otherPhoto, photo),
  ];
  return createElement("li.panel", {}, heading, createElement("div.columns", {}, summaries));
}

async function toggleDuplicateSearch() {
  /** @type {LabelWarningPage | null} */
  const response = duplicateWarnings ? null : await getJson("duplicates");
  duplicateWarnings = response?.doubts ?? null;
  await showLabelWarnings(0);
}

bindAction("find-duplicates", toggleDuplicateSearch);
