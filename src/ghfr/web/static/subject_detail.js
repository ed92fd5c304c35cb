// The subject dialog: a subject's photos, with an editor for each one's landmarks and metadata record.

/** @import { Landmarks, Photo, PhotoResponse, PhotoUpdateResult } from "./types.js" */
import { getFaceUrl, getJson, putJson } from "./api.js";
import { createNotices, createPhotoRecord, showToast } from "./components.js";
import { confirmAction } from "./confirm_dialogs.js";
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
  warnBeforeUnload,
} from "./dom.js";
import { ImageEditor } from "./editor.js";
import { addListener, emitEvent } from "./events.js";
import { formatColumnLabel, normalizeColumnName } from "./format.js";
import { fetchGalleryState, galleryInfo, refreshGalleryInfo } from "./gallery_info.js";
import { ImageModel } from "./image_model.js";
import { fetchSubjectPhotos } from "./name_collisions.js";
import { movePhoto, removePhoto, removeSubject, renameOrMergeSubject } from "./subject_edits.js";
import { isJsonEqual, requireValue } from "./utils.js";

/**
 * The unsaved edits of one photo.
 * @typedef {object} Draft
 * @property {Map<string, string>} fieldValues By column.
 * @property {Landmarks | null} landmarks
 * @property {boolean} isForAllPhotos Whether `fieldValues` are to be saved in all of the subject's photos.
 */

const dialog = getDialog("subject");
const fieldContainer = getElement("subject-fields");
const allPhotosCheckbox = getInput("all-photos");
const newColumnInput = getInput("add-column");
const editor = new ImageEditor(getElement("subject-editor"), { onEdit: updateLandmarkDraft });

/** @type {Map<number, Draft>} By photo ID. Drafts outlive the dialog. */
const drafts = new Map();
/** @type {Map<string, HTMLInputElement>} By column. */
let fieldInputs = new Map();
/** @type {{ subject: string, photos: Photo[], photo: Photo, canUndoCorrection: boolean } | null} */
let selection = null;
let latestRequestId = 0;

const getSelection = () => requireValue(selection, "selection");
const getPhoto = () => getSelection().photo;

/** Return the draft of the displayed photo, creating it if necessary. */
function getDraft() {
  const { id } = getPhoto();
  const draft = drafts.get(id) ?? { fieldValues: new Map(), landmarks: null, isForAllPhotos: false };
  drafts.set(id, draft);
  return draft;
}

/** @param {number} photoId */
export function hasUnsavedDraft(photoId) {
  const draft = drafts.get(photoId);
  return Boolean(draft?.fieldValues.size || draft?.landmarks);
}

/**
 * @param {number} photoId
 * @returns {Promise<PhotoResponse>}
 */
export const fetchPhoto = (photoId) => getJson(`photos/${photoId}`);

/**
 * Display `subject` at the photo `photoId`, or else at one with a draft. If it has no photo, close the dialog.
 * @param {string} subject
 * @param {number} [photoId]
 */
export async function openSubject(subject, photoId) {
  const requestId = ++latestRequestId;
  const photos = await fetchSubjectPhotos(subject);
  const initialPhoto =
    photos.find(({ id }) => id === photoId) ?? photos.find(({ id }) => hasUnsavedDraft(id)) ?? photos.at(0);
  if (!initialPhoto) {
    if (requestId === latestRequestId) dialog.close();
    return;
  }
  const response = await fetchPhoto(initialPhoto.id);
  const model = await ImageModel.fromPhoto(response);
  if (requestId !== latestRequestId) return;

  selection = { subject, photos, photo: response.photo, canUndoCorrection: Boolean(response.earlier_landmarks) };
  model.commitEdit(); // so that undo returns from the draft's landmarks to the stored ones
  model.landmarks = structuredClone(getDraft().landmarks) ?? model.landmarks;
  setContent("subject-name", response.photo.subject);
  setContent(
    "subject-photos",
    photos.map((photo) => createThumbnail(subject, photo)),
  );
  if (!dialog.open) dialog.showModal();
  editor.showModel(model);
  getElement("subject-editor").inert = fieldContainer.inert = galleryInfo.role !== "custodian";
  setContent("subject-notices");
  renderRecord();
  updateLandmarkDraft();
}

/**
 * @param {string} subject
 * @param {Photo} photo
 */
function createThumbnail(subject, photo) {
  return createElement(
    "button.thumbnail",
    { ariaPressed: String(photo.id === getPhoto().id), onclick: () => openSubject(subject, photo.id) },
    createElement("img", { src: getFaceUrl(photo), alt: photo.image }),
    createElement("span.warning-badge", { title: "Unsaved changes" }, "!"),
  );
}

/** @param {string} column */
function createFieldInput(column) {
  const { metadata } = getPhoto();
  const { fieldValues } = getDraft();
  const storedValue = Object.hasOwn(metadata, column) ? metadata[column] : "";
  if (storedValue && fieldValues.get(column) === storedValue) fieldValues.delete(column);
  const input = createElement("input", {
    value: fieldValues.get(column) ?? storedValue,
    autocomplete: "off",
    ariaLabel: column,
    title: `Saved value: ${storedValue || "(blank)"}`,
  });
  input.oninput = () => {
    if (input.value === storedValue) getDraft().fieldValues.delete(column);
    else getDraft().fieldValues.set(column, input.value);
    renderDraftStatus();
  };
  return input;
}

/** Render an input for each column of the photo, of the gallery and of the draft. */
function renderRecord() {
  const { photo, photos } = getSelection();
  const photoColumns = Object.keys(photo.metadata);
  const normalizedPhotoColumns = photoColumns.map(normalizeColumnName);
  const blankColumns = galleryInfo.columns.filter((column) => !normalizedPhotoColumns.includes(column));
  const columns = new Set([...photoColumns, ...blankColumns, ...getDraft().fieldValues.keys()]);
  fieldInputs = new Map([...columns].map((column) => [column, createFieldInput(column)]));
  const rows = [...fieldInputs].map(([column, input]) => [
    createElement("span.hint", {}, formatColumnLabel(column)),
    input,
  ]);
  setChildren(fieldContainer, rows);
  setContent("subject-record", createPhotoRecord({ ...photo, metadata: { "Photo ID": String(photo.id) } }));
  getElement("all-photos-row").hidden = photos.length < 2;
  allPhotosCheckbox.checked = getDraft().isForAllPhotos;
  renderDraftStatus();
}

function updateLandmarkDraft() {
  const { unmodifiedFaceIndex, landmarks, isAligned } = editor.model;
  getDraft().landmarks = unmodifiedFaceIndex === 0 || isAligned ? null : landmarks;
  renderDraftStatus();
}

function renderDraftStatus() {
  const { photos, canUndoCorrection } = getSelection();
  const { landmarks, fieldValues } = getDraft();
  getButton("save-landmarks").disabled = !landmarks || !editor.model.hasAllLandmarks;
  getButton("undo-correction").hidden = !canUndoCorrection;
  getButton("save-record").disabled = getElement("record-unsaved").hidden = !fieldValues.size;
  getElement("landmarks-unsaved").hidden = !landmarks;
  for (const [column, input] of fieldInputs) input.classList.toggle("unsaved", fieldValues.has(column));
  for (const [index, badge] of findElements(getElement("subject-photos"), ".warning-badge").entries()) {
    badge.hidden = !hasUnsavedDraft(photos[index].id);
  }
  emitEvent("drafts-changed");
}

/**
 * Display the stored state after a save, unless the user has closed the dialog.
 * @param {string} toastMessage
 * @param {string[]} notices
 */
async function reloadSubject(toastMessage, notices = []) {
  await refreshGalleryInfo();
  if (dialog.open) await openSubject(getSelection().subject, getPhoto().id);
  setContent("subject-notices", createNotices(notices));
  emitEvent("drafts-changed");
  showToast(toastMessage);
}

/** Store the edited landmarks. The draft is cleared only if the user has not moved them during the request. */
async function saveLandmarks() {
  const draft = getDraft();
  const landmarks = structuredClone(editor.model.landmarks);
  await putJson(`photos/${getPhoto().id}/landmarks`, { landmarks });
  if (isJsonEqual(draft.landmarks, landmarks)) draft.landmarks = null;
  await reloadSubject("Saved. Searches now use these points.");
}

/** Store the edited fields. Those that the user changes during the request stay in the draft. */
async function saveRecord() {
  const draft = getDraft();
  const sentValues = Object.fromEntries(draft.fieldValues);
  const target = allPhotosCheckbox.checked ? { subject: getSelection().subject } : { photo: getPhoto().id };
  /** @type {PhotoUpdateResult} */
  const { notices } = await putJson("records", { ...target, cells: sentValues });
  for (const [column, value] of Object.entries(sentValues)) {
    if (draft.fieldValues.get(column) === value) draft.fieldValues.delete(column);
  }
  draft.isForAllPhotos &&= draft.fieldValues.size > 0;
  await reloadSubject("Saved the record.", notices);
}

/** Restore the landmarks from before the last correction, unless another user has changed them since they loaded. */
async function undoCorrection() {
  const draft = getDraft();
  const { id, landmarks } = getPhoto();
  const warning = "The points that you have moved since then are not saved, and will be discarded.";
  if (draft.landmarks && !(await confirmAction("Undo the last correction?", warning, "Discard and undo"))) return;
  const { photo: storedPhoto, earlier_landmarks: previousLandmarks } = await fetchPhoto(id);
  if (!isJsonEqual(storedPhoto.landmarks, landmarks) || !previousLandmarks) {
    await reloadSubject("Nothing was undone, because someone else has changed these points.");
    return;
  }
  await putJson(`photos/${id}/landmarks`, { landmarks: previousLandmarks });
  draft.landmarks = null;
  await reloadSubject("The earlier points are back.");
}

function addColumn() {
  const newColumn = normalizeColumnName(newColumnInput.value);
  if (!newColumn) return;
  const { fieldValues } = getDraft();
  if (!galleryInfo.columns.includes(newColumn) && !fieldValues.has(newColumn)) fieldValues.set(newColumn, "");
  newColumnInput.value = "";
  renderRecord();
  const [, input] = [...fieldInputs].find(([column]) => normalizeColumnName(column) === newColumn) ?? [];
  input?.focus();
}

async function deleteErasedDrafts() {
  const photoIds = [...drafts.keys()].filter(hasUnsavedDraft);
  if (!photoIds.length) return;
  const { missing: erasedIds } = await fetchGalleryState(photoIds);
  for (const id of erasedIds) drafts.delete(id);
}

/**
 * Run `editSubject` when the button with `id` is clicked, and then display the subject that it returns.
 * @param {string} id
 * @param {() => Promise<string | null>} editSubject
 */
function bindSubjectEdit(id, editSubject) {
  bindAction(id, async () => {
    const subject = await editSubject();
    if (subject) await openSubject(subject, getPhoto().id);
  });
}

bindAction("save-landmarks", saveLandmarks);
bindAction("undo-correction", undoCorrection);
bindAction("save-record", saveRecord);
bindSubjectEdit("rename-subject", () => renameOrMergeSubject(getPhoto().subject));
bindSubjectEdit("move-photo", () => movePhoto(getPhoto()));
bindSubjectEdit("remove-photo", () => removePhoto(getPhoto()));
bindSubjectEdit("remove-subject", () => removeSubject(getSelection()));
getButton("discard-record").onclick = () => {
  getDraft().fieldValues.clear();
  renderRecord();
};
allPhotosCheckbox.onchange = () => {
  getDraft().isForAllPhotos = allPhotosCheckbox.checked;
};
newColumnInput.onchange = addColumn;
addListener("gallery-refreshed", deleteErasedDrafts);
warnBeforeUnload(() => [...drafts.keys()].some(hasUnsavedDraft));
