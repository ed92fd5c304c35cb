// Renames, merges, moves and removals, each with its prompt. Each returns the subject whose photos should be displayed
// afterward, or null if the user cancels.

/** @import { Notices, Photo, PhotoUpdateResult, Subject } from "./types.js" */
import { deleteResource, putJson } from "./api.js";
import { createNotices, showToast } from "./components.js";
import { confirmAction, confirmRemoval, promptForName } from "./confirm_dialogs.js";
import { setContent } from "./dom.js";
import { formatCount } from "./format.js";
import { refreshGalleryInfo } from "./gallery_info.js";
import { createPhotoPreviews, fetchSubjectPhotos, resolveSubject } from "./name_collisions.js";

/**
 * Display the notices of a completed change, refresh the views, and show `successMessage`.
 * @param {Notices} result
 * @param {string} successMessage
 */
async function reportChange({ notices }, successMessage) {
  for (const id of ["gallery-notices", "label-checks-notices"]) setContent(id, createNotices(notices));
  await refreshGalleryInfo();
  showToast(successMessage);
}

/**
 * PUT `body` to `path`, and return the subject that the changed photos now have.
 * @param {string} path
 * @param {object} body
 * @param {string} successMessage
 */
async function relabelPhotos(path, body, successMessage) {
  /** @type {PhotoUpdateResult} */
  const result = await putJson(path, body);
  await reportChange(result, successMessage);
  return result.photos.at(0)?.subject ?? null;
}

/**
 * @param {string} subject
 * @param {string} targetSubject
 */
function sendMerge(subject, targetSubject) {
  return relabelPhotos("people/merge", { subject, into: targetSubject }, `Merged ${subject} into ${targetSubject}.`);
}

/**
 * Merge `subject` into `targetSubject`.
 * @param {string} subject
 * @param {string} targetSubject
 */
export async function mergeSubjects(subject, targetSubject) {
  const warning = `All the photos of ${subject} go to ${targetSubject}, as will their later rows in an export.`;
  if (!(await confirmAction(`Merge ${subject} into ${targetSubject}?`, warning, "Merge"))) return null;
  return sendMerge(subject, targetSubject);
}

/**
 * Rename `subject`, or merge it if the user enters the name of another subject.
 * @param {string} subject
 */
export async function renameOrMergeSubject(subject) {
  const instructions = "Give a new name, or that of someone to merge them with.";
  const target = await resolveSubject(await promptForName(`Rename ${subject}`, instructions, subject), {
    getJoinLabel: (otherSubject) => `Merge into ${otherSubject}`,
    loadIncomingPhotos: async () => ({
      title: subject,
      previews: createPhotoPreviews(await fetchSubjectPhotos(subject)),
    }),
    currentSubject: subject,
  });
  if (!target) return null;
  if (target.isEnrolled) return sendMerge(subject, target.subject);
  return relabelPhotos("people/name", { subject, name: target.subject }, `${subject} is now ${target.subject}.`);
}

/**
 * Assign `photo` to another subject, which may be new.
 * @param {Photo} photo
 */
export async function movePhoto(photo, suggestedName = "") {
  const instructions = "Whom does it show? Its record goes with it, less what this person's other photos have too.";
  const target = await resolveSubject(await promptForName("Move this photo", instructions, suggestedName), {
    getJoinLabel: (otherSubject) => `Move to ${otherSubject}`,
    loadIncomingPhotos: async () => ({ title: "This photo", previews: createPhotoPreviews([photo]) }),
    currentSubject: photo.subject,
  });
  if (!target) return null;
  const { subject } = target;
  return relabelPhotos(`photos/${photo.id}/subject`, { subject }, `Moved the photo to ${subject}.`);
}

/**
 * Erase one photo.
 * @param {Photo} photo
 */
export async function removePhoto({ id, subject }) {
  const warning = "This erases the photo and its record for good. An export will not bring it back under this name.";
  if (!(await confirmRemoval(`Remove this photo of ${subject}?`, warning))) return null;
  await reportChange(await deleteResource(`photos/${id}`), "Removed the photo.");
  return subject;
}

/**
 * Erase a subject with all its photos.
 * @param {Subject} subjectRecord
 */
export async function removeSubject({ subject, photos }) {
  const photoCountText = formatCount(photos.length, "photo");
  const erasedData = `their ${photoCountText}, their record, and their name in the audit log`;
  const warning = `This erases ${erasedData} for good. An export will not bring them back.`;
  if (!(await confirmRemoval(`Remove ${subject} from the gallery?`, warning))) return null;
  await reportChange(await deleteResource("people", { subject }), `Removed ${subject} and ${photoCountText}.`);
  return subject;
}
