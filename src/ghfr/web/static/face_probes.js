// Creates one probe for each face in an image, so that filters, history and shortlists never pass between faces.

/** @import { Landmarks, ProbeSettings } from "./types.js" */
import { fetchBlob } from "./api.js";
import { getCasePath } from "./case_sync.js";
import { loadImage } from "./dom.js";
import { WorkbenchError } from "./errors.js";
import { ImageModel } from "./image_model.js";
import { findFaceIndex } from "./landmarks.js";
import { Probe } from "./probe.js";
import { addProbe, restoreProbe, workspace } from "./state.js";
import { isJsonEqual, requireValue } from "./utils.js";

/** @type {WeakMap<Probe, Promise<ImageModel>>} */
const pendingLoads = new WeakMap();

/**
 * Return the URL of the decoded image of `probe`.
 * @param {Probe} probe
 */
export function getPreviewUrl({ id, imageModel }) {
  return imageModel?.preview.src ?? `api/${getCasePath(`/probes/${id}/file?preview=true`)}`;
}

/** @param {Probe} probe A probe that the case stores. */
async function fetchImageModel(probe) {
  const { size, isAligned } = probe;
  const preview = await loadImage(getPreviewUrl(probe));
  const model = new ImageModel(preview, [0, 0, ...requireValue(size, "probe.size")], isAligned);
  model.setSettings(probe.settings.value);
  return model;
}

/**
 * Return the image model of `probe`, loading it from the case on first use.
 * @param {Probe} probe
 */
export async function loadImageModel(probe) {
  if (probe.imageModel) return probe.imageModel;
  const pendingLoad = pendingLoads.get(probe) ?? fetchImageModel(probe).finally(() => pendingLoads.delete(probe));
  pendingLoads.set(probe, pendingLoad);
  probe.imageModel = await pendingLoad;
  return probe.imageModel;
}

/**
 * Return the original file of `probe`, from the case if this page did not upload it.
 * @param {Probe} probe
 */
export async function loadOriginalFile(probe) {
  const model = await loadImageModel(probe);
  model.file ??= new File([await fetchBlob(getCasePath(`/probes/${probe.id}/file`))], probe.fileName);
  return model.file;
}

/**
 * Add a probe for `imageModel` to the workspace, and return it.
 * @param {ImageModel} imageModel
 * @param {Partial<ProbeSettings>} settings
 * @param {{ name: string, page: number | null }} origin
 */
export function addImageProbe(imageModel, settings = {}, { name, page } = imageModel) {
  const { file, size } = imageModel;
  const probe = new Probe({ ...imageModel.getSettings(), ...settings }, { name, file, page, size, imageModel });
  addProbe(probe);
  return probe;
}

/**
 * Return the probes of the same image as `source`, including `source` and removed ones.
 * @param {Probe} source
 */
function findSiblings(source) {
  return workspace.probes.filter(
    (probe) => probe.name === source.name && isJsonEqual(probe.detectedFaces, source.detectedFaces),
  );
}

/**
 * @param {Probe} source
 * @param {ImageModel} imageModel
 */
function addSibling(source, imageModel) {
  return addImageProbe(imageModel, { modality: source.settings.value.modality }, source);
}

/**
 * Return the indices of the detected faces that have no active probe. Only an image's first probe reports any, so
 * that each is listed once.
 * @param {Probe} source
 */
export function findUnusedFaces(source) {
  const activeSiblings = findSiblings(source).filter((probe) => !probe.removed.value);
  if (source.isAligned || source.detectedFaces.length < 2 || activeSiblings[0] !== source) return [];
  return [...source.detectedFaces.keys()].filter(
    (index) => !activeSiblings.some(({ faceIndex }) => faceIndex === index),
  );
}

/**
 * Return an unedited copy of the image model of `source`. Throw if the user opened another case while it loaded.
 * @param {Probe} source
 */
async function cloneImageModel(source) {
  await loadOriginalFile(source);
  if (!workspace.probes.includes(source)) {
    throw new WorkbenchError(`No face was added: the case of ${source.name} is no longer open.`, { code: "changed" });
  }
  return requireValue(source.imageModel, "probe.imageModel").cloneWithoutEdits();
}

/**
 * Return the probe of the detected face `faceIndex` in the image of `source`, creating or restoring it if necessary.
 * @param {Probe} source
 * @param {number} faceIndex
 */
export async function ensureFaceProbe(source, faceIndex) {
  const imageModel = await cloneImageModel(source);
  imageModel.selectFace(faceIndex);
  const matches = findSiblings(source).filter((probe) => probe.faceIndex === faceIndex);
  const probe = matches.find(({ removed }) => !removed.value) ?? matches.at(0) ?? addSibling(source, imageModel);
  if (probe.removed.value) restoreProbe(probe);
  return probe;
}

/**
 * Add a probe for a face in the image of `source` whose `landmarks` are placed manually, and return it.
 * @param {Probe} source
 * @param {Landmarks} landmarks
 */
export async function addManualFaceProbe(source, landmarks = []) {
  const imageModel = await cloneImageModel(source);
  imageModel.landmarks = landmarks;
  if (findFaceIndex(source.detectedFaces, landmarks) < 0) {
    const faceNumbers = findSiblings(source).map(({ faceNumber }) => faceNumber ?? 1);
    imageModel.manualFaceNumber = Math.max(source.detectedFaces.length, ...faceNumbers) + 1;
  }
  return addSibling(source, imageModel);
}

/**
 * Return whether `landmarks` need a new probe: they are off the face of `probe`, and either it has a shortlist or
 * they are on another detected face.
 * @param {Probe} probe
 * @param {Landmarks} landmarks
 */
export function needsSeparateProbe(probe, landmarks) {
  if (!probe.isOtherFace(landmarks)) return false;
  const { detectedFaces } = probe;
  return workspace.hasShortlist(probe) || (detectedFaces.length > 1 && findFaceIndex(detectedFaces, landmarks) >= 0);
}
