// The results pane: the selected probe's candidates with their warnings, or a placeholder if it has none.

/** @import { WorkbenchError } from "./errors.js" */
/** @import { Probe } from "./probe.js" */
/** @import { Candidate, CandidateDetail, CandidateList, Child, SearchResult } from "./types.js" */
import { getFaceUrl } from "./api.js";
import { getCandidatePhotos } from "./candidate_list.js";
import { openComparison } from "./compare.js";
import { createHint, createIcon, createNotices } from "./components.js";
import { createElement, getElement, getInput, setContent, setPressed } from "./dom.js";
import { addListener } from "./events.js";
import { formatInteger, formatShortTimestamp, formatSigned, formatSubjectCount, joinDetails } from "./format.js";
import { galleryInfo, getModalities } from "./gallery_info.js";
import { createModalityChips, isOpeningFiles, openFileChooser } from "./probe_panel.js";
import { repeatSearch } from "./search.js";
import { createSharedImageLabel } from "./shared_images.js";
import { toggleShortlisted, workspace } from "./state.js";

/** @type {Record<string, string | undefined>} The examiner's wording for search errors, by code. */
const ERROR_MESSAGES = {
  bad_filter: "One of the filters cannot be used. It is marked, on the left.",
  all_ignored: "Too little of the face is left. Ignore less of it.",
  empty: "The gallery is empty. Add some photos first.",
  no_detector: "There is no face detector, so place the five points by hand.",
  no_network: "The face network is not installed on the server.",
};
const MAX_SHARED_NAME_COUNT = 3;

/** @type {Probe | null} */
let renderedProbe = null;
/** @type {CandidateList | null} */
let renderedList = null;
/** @type {Map<string, HTMLImageElement>} By URL. Responses are not cacheable, so a new ranking reuses the elements. */
let faceImages = new Map();

function renderResults() {
  const probe = workspace.selectedProbe;
  if (probe !== renderedProbe) getElement("results").scrollTo(0, 0);
  renderedProbe = probe;
  const candidateList = probe?.candidateList;
  const isSearching =
    probe !== null && (workspace.searchingProbe === probe || (probe.isSearchRequested && probe.isReadyToSearch));
  getElement("results-list").hidden = !candidateList;
  getElement("results-placeholder").hidden = Boolean(candidateList);
  getElement("results-list").ariaBusy = String(isSearching);
  getElement("results-heading").hidden = !probe;
  setContent("shortlist-count", probe?.listedEntries.length);
  if (!probe || !candidateList) {
    setContent("summary");
    setContent("results-placeholder", probe ? createProbePlaceholder(probe, isSearching) : createEmptyPlaceholder());
    return;
  }
  setContent(
    "results-warnings",
    !isSearching && createStaleListWarning(probe, candidateList),
    createMultiFaceNotice(probe),
  );
  if (renderedList !== candidateList) renderCandidates(probe, candidateList);
  setContent("summary", formatSummary(candidateList));
  for (const [index, star] of getElement("candidates").querySelectorAll(".star").entries()) {
    setPressed(star, Boolean(findShortlistedPhoto(probe, candidateList.details[index])));
  }
}

/**
 * @param {Probe} probe
 * @param {CandidateDetail} detail
 */
const findShortlistedPhoto = (probe, detail) => getCandidatePhotos(detail).find((photo) => probe.isShortlisted(photo));

/** @param {WorkbenchError} error */
const describeError = ({ code, message }) => ERROR_MESSAGES[code] ?? message;

/**
 * @param {Probe} probe
 * @param {string} label
 */
function createSearchButton(probe, label) {
  return !workspace.isClosed && createElement("button", { onclick: () => repeatSearch(probe) }, label);
}

/**
 * @param {Child} icon
 * @param {string} title
 * @param {Child[]} body Each string becomes a paragraph.
 */
function createPlaceholder(icon, title, ...body) {
  const blocks = body.map((child) => (typeof child === "string" ? createElement("p", {}, child) : child));
  return [icon, createElement("h1", {}, title), blocks];
}

/**
 * Return the explanation of why `probe` has no candidate list.
 * @param {Probe} probe
 * @param {boolean} isSearching
 */
function createProbePlaceholder(probe, isSearching) {
  if (isSearching) {
    return createPlaceholder(createElement("i.spinner"), `Searching ${formatSubjectCount(galleryInfo.people)}…`);
  }
  if (probe.needsModality) {
    const chips = createElement("div.chips", {}, createModalityChips());
    return createPlaceholder(
      createIcon("face"),
      "What kind of picture is this?",
      "Each kind has its own model.",
      chips,
    );
  }
  if (probe.imageAwaitingLandmarks) {
    return createPlaceholder(
      createIcon("face"),
      `Place five points on ${probe.imageAwaitingLandmarks.name}`,
      "Rotate it upright, then click both eyes, the tip of the nose and both corners of the mouth.",
      "The search starts at the fifth.",
    );
  }
  if (probe.searchError) {
    const errorElement = createElement("p.error", {}, describeError(probe.searchError));
    return createPlaceholder(null, "This could not be searched", errorElement, createSearchButton(probe, "Try again"));
  }
  return createPlaceholder(createIcon("face"), "This probe has not been searched", createSearchButton(probe, "Search"));
}

/** Return the placeholder of a workspace that has no probe. */
function createEmptyPlaceholder() {
  if (isOpeningFiles()) return createPlaceholder(createElement("i.spinner"), "Looking for faces…");
  if (workspace.isClosed) return createPlaceholder(createIcon("face"), "This case is closed, and has no probes");
  const storageHint = workspace.storedCase
    ? `It is stored in the case ${workspace.storedCase.reference}.`
    : "Outside a case it is not stored. Shortlisting someone starts a case.";
  return createPlaceholder(
    createIcon("face"),
    `Drop ${describeExpectedProbe()} here`,
    `It is compared with the gallery's ${formatSubjectCount(galleryInfo.people)}. Several files can be added at once.`,
    createElement("button.primary", { onclick: openFileChooser }, "Choose files"),
    createHint(storageHint),
  );
}

function describeExpectedProbe() {
  const modalities = getModalities();
  if (modalities.length > 1) return "a probe";
  return modalities[0] === "sketch" ? "a sketch" : `a ${modalities[0]} picture`;
}

/** @param {Probe} probe */
function createMultiFaceNotice({ isCombination, detectedFaces, name }) {
  if (isCombination || detectedFaces.length < 2) return null;
  const advice = "Choose another under the picture, or press Combine pictures if they show one person.";
  return createNotices([`${name} has ${detectedFaces.length} faces. ${advice}`]);
}

/**
 * @param {"error" | "notice"} severity
 * @param {string} message
 * @param {Child} [button]
 */
function createWarning(severity, message, button) {
  return createElement(`div.row.${severity}`, { role: "status" }, createElement("span.grow", {}, message), button);
}

/**
 * Return a warning if `candidateList` is not what a search with `probe` would return now, and otherwise null.
 * @param {Probe} probe
 * @param {CandidateList} candidateList
 */
function createStaleListWarning(probe, candidateList) {
  const { searchError, imageAwaitingLandmarks } = probe;
  const staleNote = "The list below is from before.";
  if (searchError) {
    return createWarning("error", `${describeError(searchError)} ${staleNote}`, createSearchButton(probe, "Try again"));
  }
  if (imageAwaitingLandmarks) {
    return createWarning("notice", `Place five points on ${imageAwaitingLandmarks.name}. ${staleNote}`);
  }
  if (probe.needsModality) return createWarning("notice", `Say what kind of picture this is. ${staleNote}`);
  if (candidateList.searchKey !== probe.searchKey) {
    return createWarning(
      "notice",
      "This list was made with other settings.",
      createSearchButton(probe, "Search again"),
    );
  }
  if (candidateList.search.version !== galleryInfo.version) {
    const message = "This list is old: the gallery has changed since it was made.";
    return createWarning("notice", message, createSearchButton(probe, "Search again"));
  }
  return null;
}

/** @param {CandidateList} candidateList */
function formatSummary({ result, search }) {
  const { candidates, filter, ignored, probes, modality } = result;
  return joinDetails([
    `Top ${candidates.length + search.removed.length} of ${formatSubjectCount(filter?.searched ?? search.people)}`,
    getModalities().length > 1 && `${modality} model`,
    probes && `${probes.length} probes as one person`,
    filter && `the filter ${filter.where.join(" and ")} removed ${formatInteger(filter.removed)}`,
    ignored && `ignoring ${ignored.join(", ")}`,
    search.number && `search ${search.number}, by ${search.user} at ${formatShortTimestamp(search.time)}`,
  ]);
}

/**
 * @param {Probe} probe
 * @param {CandidateList} candidateList
 */
function renderCandidates(probe, candidateList) {
  renderedList = candidateList;
  const { result, details, search } = candidateList;
  const faceUrls = details.map(({ photo }) => getFaceUrl(photo));
  faceImages = new Map(faceUrls.map((src) => [src, faceImages.get(src) ?? createElement("img", { src, alt: "" })]));
  getElement("fpir-explanation").hidden = result.candidates.every(({ chance }) => chance === null);
  // Erased candidates get cards of their own instead of the "removed" notice.
  setContent("notices", createNotices(result.notices.filter((_, index) => result.notice_codes[index] !== "removed")));
  const cards = [
    ...result.candidates.map((candidate, index) => ({
      rank: candidate.rank,
      card: createCandidateCard(probe, candidate, details[index], index),
    })),
    ...search.removed.map((rank) => ({ rank, card: createErasedCard(rank) })),
  ];
  cards.sort((first, second) => first.rank - second.rank);
  setContent(
    "candidates",
    cards.map(({ card }) => card),
  );
}

/**
 * @param {number} rank
 * @param {Child} [rankChange]
 */
function createRankOverlay(rank, rankChange) {
  return createElement("span.rank-overlay", {}, createElement("span.rank", {}, rank), rankChange);
}

/** @param {number} rank */
function createErasedCard(rank) {
  return createElement("li.card.removed", {}, createRankOverlay(rank), "Removed from the gallery");
}

/**
 * @param {Probe} probe
 * @param {Candidate} candidate
 * @param {CandidateDetail} detail
 * @param {number} index
 */
function createCandidateCard(probe, candidate, detail, index) {
  const { rank, subject, score, chance, channels, missing: missingColumns = [] } = candidate;
  const mapImage = createElement("img.overlay", { src: detail.overlay, alt: "" });
  const fpirTitle = "How often some stranger would score as high";
  const openButton = createElement(
    "button.card-button",
    { onclick: () => openComparison(probe, index) },
    createElement("span.face", {}, faceImages.get(getFaceUrl(detail.photo)), mapImage),
    createRankOverlay(rank, probe.previousResult && createRankChange(candidate, probe.previousResult)),
    detail.stands_out && createElement("span.banner", {}, "Stands out"),
    createElement("bdi.name", { title: subject }, subject),
    createElement(
      "span.metrics",
      {},
      createElement("span.score", { title: "Score" }, score.toFixed(3)),
      chance !== null && createElement("span.estimated-fpir", { title: fpirTitle }, `by chance ${detail.chance_text}`),
    ),
    createSharedImageLabel(candidate.other_subjects ?? [], MAX_SHARED_NAME_COUNT),
    createChannelScores(channels),
    missingColumns.length > 0 && createElement("span.missing", {}, `no value for ${missingColumns.join(", ")}`),
  );
  const star = createElement(
    "button.star",
    { title: "Shortlist", ariaLabel: `Shortlist ${subject}` },
    createIcon("star"),
  );
  star.onclick = () => toggleShortlisted(probe, findShortlistedPhoto(probe, detail) ?? detail.photo);
  return createElement(detail.stands_out ? "li.card.stands-out" : "li.card", {}, openButton, star);
}

/**
 * Return a table of each channel's contribution to the score, or null if there is only one channel.
 * @param {Record<string, number>} contributions Includes the cohort normalization term, "correction".
 */
function createChannelScores(contributions) {
  if (Object.keys(contributions).filter((name) => name !== "correction").length < 2) return null;
  const rows = Object.entries(contributions).map(([name, value]) => [
    createElement("span", {}, name),
    createElement("span", {}, formatSigned(value, 2)),
  ]);
  return createElement("span.channels", { title: "What each channel gave. They add up to the score." }, rows);
}

/**
 * Return a badge of the change in rank since `previousResult`, or null if there is none.
 * @param {Candidate} candidate
 * @param {SearchResult} previousResult
 */
function createRankChange({ subject, rank }, previousResult) {
  const previousRank = previousResult.candidates.find((candidate) => candidate.subject === subject)?.rank;
  if (!previousRank)
    return createElement("span.rank-change.up", { title: "Not in the list before the last change" }, "new");
  if (previousRank === rank) return null;
  const title = `Ranked ${previousRank} before the last change`;
  return previousRank > rank
    ? createElement("span.rank-change.up", { title }, `▲${previousRank - rank}`)
    : createElement("span.rank-change", { title }, `▼${rank - previousRank}`);
}

addListener("render", renderResults);
getInput("show-maps").onchange = () => {
  getElement("candidates").classList.toggle("maps-visible", getInput("show-maps").checked);
};
