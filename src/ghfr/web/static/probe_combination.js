// The dialog that combines several faces of one person into one probe, whose scores are fused.

import { createName } from "./components.js";
import { promptWithForm } from "./confirm_dialogs.js";
import { createElement } from "./dom.js";
import { ensureFaceProbe, findUnusedFaces } from "./face_probes.js";
import { formatCount } from "./format.js";
import { Probe } from "./probe.js";
import { createProbePreview, getPreviewLandmarks } from "./probe_thumbnails.js";
import { addProbe, selectProbe, workspace } from "./state.js";

/**
 * The face of `probe` or, with `faceIndex`, another detected face in its image.
 * @typedef {{ probe: Probe, faceIndex?: number }} CombinableFace
 */

const MAX_PART_COUNT = 16;

/**
 * Return each active image probe, and each detected face that has no probe yet.
 * @returns {CombinableFace[]}
 */
export function listCombinableFaces() {
  return workspace.activeProbes
    .filter((probe) => !probe.isCombination)
    .flatMap((probe) => [{ probe }, ...findUnusedFaces(probe).map((faceIndex) => ({ probe, faceIndex }))]);
}

/**
 * @param {CombinableFace} face
 * @param {HTMLInputElement} checkbox
 */
function createFaceOption({ probe, faceIndex }, checkbox) {
  const title = faceIndex === undefined ? probe.title : `${probe.name} (face ${faceIndex + 1})`;
  const landmarks = faceIndex === undefined ? getPreviewLandmarks(probe) : probe.detectedFaces[faceIndex];
  const preview = createProbePreview(probe, landmarks);
  return createElement("label.checkbox-label.combinable", {}, checkbox, preview, createName(title));
}

/**
 * Add and select the combination of `faces`. Return an error message if they cannot be combined, and otherwise null.
 * @param {CombinableFace[]} faces
 */
async function combineFaces(faces) {
  if (faces.length < 2) return "Choose at least two pictures.";
  if (faces.length > MAX_PART_COUNT)
    return `Choose up to ${MAX_PART_COUNT}, not ${formatCount(faces.length, "picture")}.`;
  const modalities = new Set(faces.map(({ probe }) => probe.settings.value.modality).filter(Boolean));
  const [modality = null, otherModality] = modalities;
  if (otherModality) return `These are of two kinds, ${modality} and ${otherModality}. Choose pictures of one kind.`;
  const parts = [];
  for (const { probe, faceIndex } of faces) {
    parts.push(faceIndex === undefined ? probe : await ensureFaceProbe(probe, faceIndex));
  }
  const combination = new Probe({ modality }, { parts });
  addProbe(combination);
  selectProbe(combination);
  return null;
}

export async function promptForCombination() {
  const faces = listCombinableFaces();
  const checkboxes = faces.map(() => createElement("input", { type: "checkbox" }));
  const instructions = "Choose the pictures that show one person. Together they have their own filters and shortlist.";
  const options = faces.map((face, index) => createFaceOption(face, checkboxes[index]));
  const submitForm = () => combineFaces(faces.filter((_, index) => checkboxes[index].checked));
  await promptWithForm("Combine pictures", [createElement("p", {}, instructions), options], "Combine", submitForm);
}
