// The gallery view: a paginated list of subjects, searchable by text and metadata filters.

/** @import { Photo, Subject, SubjectPage } from "./types.js" */
import { getFaceUrl, getJson } from "./api.js";
import { createNotices, renderPagination } from "./components.js";
import { bindSearchInput, createElement, getButton, getElement, getInput, setContent, setPressed } from "./dom.js";
import { hasErrorCode, toWorkbenchError } from "./errors.js";
import { addListener } from "./events.js";
import { FilterPanel } from "./filters.js";
import { formatCount, formatSubjectCount, joinDetails } from "./format.js";
import { galleryInfo } from "./gallery_info.js";
import { hasUnsavedDraft, openSubject } from "./subject_detail.js";

/** @typedef {{ text: string, offset: number, limit: number, where: string[] }} SubjectQuery */

const filterContainer = getElement("subjects-filters");
const filterToggle = getButton("toggle-filters");
const filterPanel = new FilterPanel(filterContainer, () => showSubjects({ offset: 0 }));

/** @type {SubjectQuery} The latest request's query. Responses to earlier ones are discarded. */
let latestQuery = { text: "", offset: 0, limit: 48, where: [] };
/** @type {Map<HTMLElement, Photo[]>} The "Unsaved changes" label of each card, with that subject's photos. */
const unsavedLabels = new Map();

/**
 * Return the page of subjects for `query`, or an empty page and the error if the server rejects a filter.
 * @param {SubjectQuery} query
 */
async function fetchSubjects(query) {
  try {
    /** @type {SubjectPage} */
    const page = await getJson("people", query);
    return { ...page, filterError: null };
  } catch (error) {
    if (!hasErrorCode(error, "bad_filter")) throw error;
    return { total: 0, people: [], notices: [], filterError: toWorkbenchError(error) };
  }
}

/**
 * Load and render the subjects.
 * @param {Partial<SubjectQuery>} queryChanges
 * @returns {Promise<void>}
 */
export async function showSubjects(queryChanges = {}) {
  filterPanel.render(filterPanel.conditions);
  const query = { ...latestQuery, ...queryChanges, where: filterPanel.conditions };
  latestQuery = query;
  const { total, people: subjects, notices, filterError } = await fetchSubjects(query);
  if (query !== latestQuery) return;
  if (total && !subjects.length) return showSubjects({ offset: 0 });

  const criteria = query.text ? [`“${query.text}”`, ...query.where] : query.where;
  setContent("subjects-count", formatSubjectCount(total), criteria.length > 0 && ` with ${criteria.join(" and ")}`);
  setContent("filter-count", query.where.length);
  setContent("subjects-notices", createNotices(notices));
  filterPanel.render(filterPanel.conditions, filterError?.invalidValue);
  filterToggle.hidden = !galleryInfo.columns.length;

  let emptyMessage = criteria.length ? "Nobody was found." : "The gallery is empty.";
  if (filterError) emptyMessage = "One of the filters cannot be used.";
  unsavedLabels.clear();
  setContent("subjects", total ? subjects.map(createSubjectCard) : createElement("li.hint", {}, emptyMessage));
  updateUnsavedLabels();
  renderPagination("subjects-pagination", query, total, async (offset) => {
    await showSubjects({ offset });
    getElement("gallery-view").scrollTo(0, 0);
  });
}

/**
 * Return the first photo's metadata values, with name columns first and the photo count second.
 * @param {Photo[]} photos
 */
function formatSubjectDetails(photos) {
  /** @param {string} column */
  const getSortKey = (column) => (/name/i.test(column) ? 0 : 1);
  const entries = Object.entries(photos[0].metadata).sort(
    ([first], [second]) => getSortKey(first) - getSortKey(second),
  );
  const [firstValue, ...otherValues] = entries.map(([, value]) => value);
  return joinDetails([firstValue, photos.length > 1 && formatCount(photos.length, "photo"), ...otherValues]);
}

/** @param {Subject} subjectRecord */
function createSubjectCard({ subject, photos }) {
  const unsavedLabel = createElement("span.unsaved-label", {}, "Unsaved changes");
  unsavedLabels.set(unsavedLabel, photos);
  const button = createElement(
    "button.card-button",
    { onclick: () => openSubject(subject) },
    createElement("span.face", {}, createElement("img", { src: getFaceUrl(photos[0]), alt: "", loading: "lazy" })),
    createElement("bdi.name", { title: subject }, subject),
    createElement("span.metrics", {}, createElement("span.truncated", {}, formatSubjectDetails(photos))),
    unsavedLabel,
  );
  return createElement("li.card", {}, button);
}

function updateUnsavedLabels() {
  for (const [label, photos] of unsavedLabels) label.hidden = !photos.some(({ id }) => hasUnsavedDraft(id));
}

addListener("drafts-changed", updateUnsavedLabels);
bindSearchInput(getInput("subjects-query"), (text) => showSubjects({ text, offset: 0 }));
filterToggle.onclick = () => {
  filterContainer.hidden = !filterContainer.hidden;
  setPressed(filterToggle, !filterContainer.hidden);
};
