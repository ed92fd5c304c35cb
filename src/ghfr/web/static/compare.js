// The comparison dialog: one candidate and the probe, side by side or as a wipe, with the similarity map.

/** @import { Probe } from "./probe.js" */
/** @import { CandidateList } from "./types.js" */
import { getFaceUrl } from "./api.js";
import { getCandidatePhotos, getPhotoIds } from "./candidate_list.js";
import { createChip, createName, createNotices, createPhotoRecord } from "./components.js";
import {
  createElement,
  findElements,
  getButton,
  getDialog,
  getElement,
  getInput,
  getSelect,
  getTextArea,
  isEventFrom,
  setChildren,
  setContent,
  setFieldText,
  setPressed,
} from "./dom.js";
import { addListener } from "./events.js";
import { formatInteger, formatSigned } from "./format.js";
import { editCaseField, toggleShortlisted, workspace } from "./state.js";
import { requireValue } from "./utils.js";

const FACE_ZOOM = 5;

const dialog = getDialog("compare");
const probeSelect = getSelect("compare-probe");
const noteField = getTextArea("compare-note");
const starButton = getButton("compare-star");
const mapCheckbox = getInput("compare-map");
const wipeSlider = getInput("wipe");

/**
 * `candidateList` is a snapshot from when the dialog opened, so that a new ranking cannot redirect a note to another
 * subject.
 * @type {{ probe: Probe, candidateList: CandidateList } | null}
 */
let comparison = null;
let candidateIndex = 0;
let subjectIndex = 0; // among the subjects that share the candidate's image
let isWipeMode = false;

const getComparison = () => requireValue(comparison, "comparison");
const getDisplayedPhoto = () => getCandidatePhotos(getComparison().candidateList.details[candidateIndex])[subjectIndex];

/**
 * Open the dialog at the candidate `index` of `probe`.
 * @param {Probe} probe
 * @param {number} index
 */
export function openComparison(probe, index) {
  const candidateList = requireValue(probe.candidateList, "probe.candidateList");
  comparison = { probe, candidateList };
  const options = (candidateList.result.probes ?? []).map((name, partIndex) =>
    createElement("option", { value: String(partIndex) }, probe.imageProbes.at(partIndex)?.title ?? name),
  );
  setChildren(probeSelect, options);
  probeSelect.hidden = !options.length;
  showCandidate(index);
  dialog.showModal();
  dialog.focus();
}

/**
 * Display the candidate `index`, if it exists, as its shortlisted subject or else its first.
 * @param {number} index
 */
function showCandidate(index) {
  const { probe, candidateList } = getComparison();
  if (index < 0 || index >= candidateList.details.length) return;
  const shortlistedIndex = getCandidatePhotos(candidateList.details[index]).findIndex((photo) =>
    probe.isShortlisted(photo),
  );
  candidateIndex = index;
  showSubject(Math.max(shortlistedIndex, 0));
}

/** @param {number} index */
function showSubject(index) {
  const { candidateList } = getComparison();
  const candidateCount = candidateList.details.length;
  subjectIndex = index;
  renderFaces(candidateList);
  renderSubject(candidateList);
  renderScores(candidateList);
  setContent("compare-position", `${candidateIndex + 1} of ${candidateCount}`);
  getButton("previous").disabled = candidateIndex === 0;
  getButton("next").disabled = candidateIndex === candidateCount - 1;
  renderShortlistControls();
}

/**
 * @param {string} caption
 * @param {string} faceUrl
 * @param {string} mapUrl
 * @param {{ ignoredMaskUrl?: string | null, isMapMirrored?: boolean }} options
 */
function createFigureContent(caption, faceUrl, mapUrl, { ignoredMaskUrl, isMapMirrored } = {}) {
  const layers = [
    createElement("img", { src: faceUrl, alt: caption }),
    createElement(isMapMirrored ? "img.overlay.mirrored" : "img.overlay", { src: mapUrl, alt: "" }),
    ignoredMaskUrl && createElement("img.ignored", { src: ignoredMaskUrl, alt: "" }),
  ];
  return [createElement("span.face", {}, layers), createElement("figcaption", {}, caption)];
}

/** @param {CandidateList} candidateList */
function renderFaces({ details, probes, full_scale: fullScale }) {
  const { overlay, mirrored } = details[candidateIndex];
  const { face, ignored } = probes[Number(probeSelect.value)];
  setContent(
    "probe-figure",
    createFigureContent("Probe", face, overlay, { ignoredMaskUrl: ignored, isMapMirrored: mirrored }),
  );
  setContent("candidate-figure", createFigureContent("Candidate", getFaceUrl(getDisplayedPhoto(), FACE_ZOOM), overlay));
  setContent("full-scale", `(±${fullScale})`);
}

/** @param {CandidateList} candidateList */
function renderSubject({ details }) {
  const photos = getCandidatePhotos(details[candidateIndex]);
  const chips = photos.map(({ subject }, index) =>
    createChip(createName(subject), index === subjectIndex, () => showSubject(index)),
  );
  setContent("compare-name", photos[subjectIndex].subject);
  setContent("compare-subjects", chips);
  setContent("compare-subject-count", `This image is enrolled under ${formatInteger(photos.length)} names.`);
  getElement("compare-shared").hidden = photos.length < 2;
  setContent("compare-record", createPhotoRecord(photos[subjectIndex]));
}

/** @param {CandidateList} candidateList */
function renderScores({ result, details, search }) {
  const { rank, score, chance, missing: missingColumns = [] } = result.candidates[candidateIndex];
  const detail = details[candidateIndex];
  setContent("compare-rank", rank);
  setContent("compare-score", score.toFixed(3));
  setContent("compare-fpir", chance === null ? "not given" : detail.chance_text);
  getElement("compare-fpir").classList.toggle("success", detail.stands_out);

  const notices = [];
  if (missingColumns.length) notices.push(`Kept by the filter with no value for ${missingColumns.join(", ")}.`);
  if (detail.mirrored) notices.push("The patches were scored with the probe mirrored, which fits better.");
  setContent("compare-notices", createNotices([...notices, ...result.notices]));

  setContent("compare-channels", createBarChart(result.candidates.map(({ channels }) => channels)));
  setContent("compare-regions", createBarChart(details.map(({ regions }) => regions)));
  const weights = Object.entries(search.model.shares).map(([name, weight]) => `${name} ${Math.round(100 * weight)}%`);
  setContent("compare-weights", `Weighed ${weights.join(", ")}.`);
  getElement("compare-weights").hidden = weights.length < 2;
}

/**
 * Return the displayed candidate's score contributions as bars from zero, on a scale that all candidates share.
 * @param {Record<string, number | null>[]} contributionsByCandidate Null marks an ignored region.
 */
function createBarChart(contributionsByCandidate) {
  const values = contributionsByCandidate.flatMap((contributions) =>
    Object.values(contributions).map((value) => value ?? 0),
  );
  const minValue = Math.min(0, ...values);
  const range = Math.max(0, ...values) - minValue || 1;
  return Object.entries(contributionsByCandidate[candidateIndex]).map(([name, contribution]) => {
    const value = contribution ?? 0;
    const fill = createElement(value < 0 ? "i.negative" : "i");
    fill.style.width = `${(100 * Math.abs(value)) / range}%`;
    fill.style.marginLeft = `${(100 * (Math.min(value, 0) - minValue)) / range}%`;
    return [
      createElement("span", {}, name),
      createElement("span.bar", {}, fill),
      createElement("span.value", {}, contribution === null ? "ignored" : formatSigned(value, 3)),
    ];
  });
}

function renderShortlistControls() {
  const entry = getComparison().probe.findEntry(getDisplayedPhoto());
  const isListed = Boolean(entry?.listed.value);
  setPressed(starButton, isListed);
  setContent("compare-star-label", isListed ? "Shortlisted" : "Shortlist");
  setFieldText(noteField, entry?.note.value ?? "");
  noteField.readOnly = starButton.disabled = workspace.isClosed;
}

/** Return whether a photo in the dialog's snapshot has been erased since the dialog opened. */
function hasErasedCandidate() {
  const { probe, candidateList } = getComparison();
  if (getPhotoIds(candidateList).some((id) => workspace.erasedPhotoIds.has(id))) return true;
  const erasedRanks = probe.candidateList?.search.removed ?? [];
  return candidateList.result.candidates.some(
    ({ rank }) => erasedRanks.includes(rank) && !candidateList.search.removed.includes(rank),
  );
}

/** @param {boolean} isEnabled */
function setWipeMode(isEnabled) {
  isWipeMode = isEnabled;
  getElement("compare-viewport").classList.toggle("wipe-active", isEnabled);
  setPressed(getButton("wipe-mode"), isEnabled);
  setPressed(getButton("side-by-side-mode"), !isEnabled);
}

const showPreviousCandidate = () => showCandidate(candidateIndex - 1);
const showNextCandidate = () => showCandidate(candidateIndex + 1);
const toggleDisplayedSubject = () => toggleShortlisted(getComparison().probe, getDisplayedPhoto());

const SHORTCUT_ACTIONS = new Map([
  ["arrowleft", showPreviousCandidate],
  ["arrowright", showNextCandidate],
  ["w", () => setWipeMode(!isWipeMode)],
  ["m", () => mapCheckbox.click()],
  ["s", toggleDisplayedSubject],
  ["n", () => noteField.focus()],
]);

/** @param {KeyboardEvent} event */
function handleShortcut(event) {
  const isKeyForControl = isEventFrom(event, event.key.startsWith("Arrow") ? "textarea, select, #wipe" : "textarea");
  const action = SHORTCUT_ACTIONS.get(event.key.toLowerCase());
  if (isKeyForControl || !action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

dialog.onkeydown = handleShortcut;
dialog.onclose = () => findElements(getElement("candidates"), ".card-button").at(candidateIndex)?.focus();
getButton("previous").onclick = showPreviousCandidate;
getButton("next").onclick = showNextCandidate;
getButton("side-by-side-mode").onclick = () => setWipeMode(false);
getButton("wipe-mode").onclick = () => setWipeMode(true);
starButton.onclick = toggleDisplayedSubject;
wipeSlider.oninput = () => getElement("compare-images").style.setProperty("--wipe-position", `${wipeSlider.value}%`);
wipeSlider.onpointerup = () => dialog.focus(); // so that the arrow keys step through the candidates again
mapCheckbox.onchange = () => dialog.classList.toggle("maps-visible", mapCheckbox.checked);
probeSelect.onchange = () => showSubject(subjectIndex);
noteField.oninput = () =>
  editCaseField(getComparison().probe.addToShortlist(getDisplayedPhoto()).note, noteField.value);
addListener("render", () => {
  if (!dialog.open) return;
  if (hasErasedCandidate()) dialog.close();
  else renderShortlistControls();
});
setWipeMode(false);
