// Asks the user what to do when a subject name equals an enrolled one, or differs from it only in case or spacing.

/** @import { Choice } from "./confirm_dialogs.js" */
/** @import { Child, Photo, Subject } from "./types.js" */
import { getFaceUrl, getJson } from "./api.js";
import { createHint, createName } from "./components.js";
import { promptForChoice, promptForName } from "./confirm_dialogs.js";
import { createElement } from "./dom.js";
import { formatCount } from "./format.js";

/** @typedef {{ subject: string, isEnrolled: boolean }} ResolvedSubject */
/** @typedef {{ title: string, previews: Child }} IncomingPhotos The photos that are being named. */

export const MAX_PREVIEW_COUNT = 3; // for one subject

/**
 * Return the photos of `subject`, which are none if nobody has that name.
 * @param {string} subject
 */
export async function fetchSubjectPhotos(subject) {
  /** @type {Subject} */
  const { photos } = await getJson("person", { subject });
  return photos;
}

/**
 * Return, for each of `names`, the enrolled subjects whose names collide with it.
 * @param {string[]} names
 * @returns {Promise<string[][]>}
 */
export const fetchNameCollisions = (names) => getJson("namesakes", { name: names });

/** @param {Photo[]} photos */
export function createPhotoPreviews(photos) {
  return photos
    .slice(0, MAX_PREVIEW_COUNT)
    .map((photo) => createElement("img", { src: getFaceUrl(photo), alt: photo.subject }));
}

/**
 * @param {Child} previews
 * @param {string} title
 */
function createFigure(previews, title, details = "") {
  const caption = createElement("figcaption", {}, createElement("strong", {}, createName(title)), createHint(details));
  return createElement("figure", {}, createElement("div.previews", {}, previews), caption);
}

/**
 * Resolve `requestedName` to a new or an enrolled subject. Return null if the user cancels or keeps `currentSubject`.
 * @param {string | null} requestedName
 * @param {object} options
 * @param {(subject: string) => string} options.getJoinLabel Labels the button that selects an enrolled subject.
 * @param {() => Promise<IncomingPhotos>} options.loadIncomingPhotos Called only if there is a collision.
 * @param {string} [options.currentSubject] The photos' current name, which is not a collision.
 * @returns {Promise<ResolvedSubject | null>}
 */
export async function resolveSubject(requestedName, { getJoinLabel, loadIncomingPhotos, currentSubject }) {
  let name = requestedName;
  let incomingPhotos;
  while (name && name !== currentSubject) {
    const [matches] = await fetchNameCollisions([name]);
    const collidingSubjects = matches.filter((subject) => subject !== currentSubject);
    if (!collidingSubjects.length) return { subject: name, isEnrolled: false };
    incomingPhotos ??= await loadIncomingPhotos();
    const resolution = await promptForResolution(name, collidingSubjects, incomingPhotos, getJoinLabel);
    if (resolution !== "rename") return resolution;
    name = await promptForName("Give another name", `Give a name that differs from ${name}.`, name);
  }
  return null;
}

/**
 * Show `incomingPhotos` beside the photos of `collidingSubjects`, and return the user's choice.
 * @param {string} name
 * @param {string[]} collidingSubjects
 * @param {IncomingPhotos} incomingPhotos
 * @param {(subject: string) => string} getJoinLabel
 */
async function promptForResolution(name, collidingSubjects, incomingPhotos, getJoinLabel) {
  const isExactMatch = collidingSubjects.includes(name.normalize());
  const photoLists = await Promise.all((isExactMatch ? [name] : collidingSubjects).map(fetchSubjectPhotos));
  const figures = [createFigure(incomingPhotos.previews, incomingPhotos.title)];
  /** @type {Choice<ResolvedSubject | "rename">[]} */
  const choices = [{ label: "Give another name", value: "rename" }];
  if (!isExactMatch) choices.push({ label: "Keep apart", value: { subject: name, isEnrolled: false } });
  for (const photos of photoLists) {
    const { subject, metadata } = photos[0];
    const details = ["In the gallery", formatCount(photos.length, "photo"), ...Object.values(metadata)];
    figures.push(createFigure(createPhotoPreviews(photos), subject, details.join(" · ")));
    choices.push({ label: getJoinLabel(subject), value: { subject, isEnrolled: true }, style: "primary" });
  }
  const title = isExactMatch
    ? `${name} is already in the gallery`
    : `${name} differs from another name only in case or spacing`;
  const body = [createElement("div.name-collision", {}, figures), createElement("p", {}, "Is this the same person?")];
  return promptForChoice(title, body, choices);
}
