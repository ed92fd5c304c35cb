// The sidebar of the search view: adding and selecting probes, and editing the selected one's landmarks, painted mask,
// ignored regions and filters.

/** @import { Probe } from "./probe.js" */
/** @import { HistoryDirection } from "./types.js" */
import { createChip, showErrorToast, showToast } from "./components.js";
import { bindAction, createElement, getButton, getElement, getFieldSet, getInput, setContent } from "./dom.js";
import { ImageEditor } from "./editor.js";
import { toWorkbenchError } from "./errors.js";
import { addListener } from "./events.js";
import {
  addImageProbe,
  addManualFaceProbe,
  ensureFaceProbe,
  loadImageModel,
  loadOriginalFile,
  needsSeparateProbe,
} from "./face_probes.js";
import { bindFileInput } from "./file_drop.js";
import { FilterPanel } from "./filters.js";
import { galleryInfo, getModalities } from "./gallery_info.js";
import { getShortcutDirection } from "./keyboard_shortcuts.js";
import { openImageFile, promptForPages } from "./page_picker.js";
import { listCombinableFaces, promptForCombination } from "./probe_combination.js";
import { getEditorSettings } from "./probe_settings.js";
import { renderThumbnail } from "./probe_thumbnails.js";
import { requestRender } from "./render_scheduler.js";
import { editSettings, getSelectedProbe, removeProbe, restoreProbe, selectProbe, workspace } from "./state.js";
import { applyStep, canStep } from "./undo.js";
import { isJsonEqual, requireValue } from "./utils.js";

/**
 * The settings whose controls may be scrolled out of view, so that a toast announces their undo and redo.
 * @type {Record<string, string | undefined>}
 */
const ANNOUNCED_SETTING_LABELS = {
  where: "filters",
  ignore: "ignored regions",
  masks: "masks",
  modality: "kind of picture",
};

const editorElement = getElement("probe-editor");
const editor = new ImageEditor(editorElement, {
  onEdit: applyEditorSettings,
  canPaint: true,
  interceptFaceSelection: switchToFaceProbe,
  undoController: { canStep, applyStep: applyHistoryStep },
});
const filterPanel = new FilterPanel(getElement("filters"), (where) => editSettings(getSelectedProbe(), { where }));

/** @type {Probe | null} The probe in the editor: the selected probe, or one of its parts. */
let editedProbe = null;
let pendingFileCount = 0;

const getEditedProbe = () => requireValue(editedProbe, "editedProbe");

/** Return whether any added file is still being decoded. */
export const isOpeningFiles = () => pendingFileCount > 0;

export const openFileChooser = () => getInput("probe-files").click();

/** Return a chip for each modality, which sets it for the selected probe. */
export function createModalityChips() {
  const selectedModality = getSelectedProbe().settings.value.modality;
  return getModalities().map((modality) =>
    createChip(modality, modality === selectedModality, () => editSettings(getSelectedProbe(), { modality })),
  );
}

function renderPanel() {
  const { selectedProbe, isClosed } = workspace;
  const removedProbes = workspace.probes.filter((probe) => probe.removed.value);
  setContent("probes", workspace.activeProbes.map(renderThumbnail));
  setContent("removed-probes", !isClosed && removedProbes.map(createRestoreButton));
  getElement("upload-spinner").hidden = !isOpeningFiles();
  getButton("add-probe").hidden = isClosed;
  getButton("combine").hidden = listCombinableFaces().length < 2 || isClosed;
  getFieldSet("probe-controls").hidden = !selectedProbe;
  getFieldSet("probe-controls").disabled = isClosed;
  if (selectedProbe) renderProbeControls(selectedProbe);
}

/** @param {Probe} probe */
function createRestoreButton(probe) {
  return createElement("button.link", { onclick: () => restoreProbe(probe) }, `Undo removing ${probe.title}`);
}

/** @param {Probe} part */
function createPartChip(part) {
  return createChip(part.title, part === editedProbe, () => {
    editedProbe = part;
    renderPanel();
  });
}

/** @param {Probe} probe The selected probe. */
function renderProbeControls(probe) {
  if (!editedProbe || !probe.imageProbes.includes(editedProbe)) editedProbe = probe.imageProbes[0];
  setContent("probe-name", probe.title);
  setContent("probe-parts", probe.parts.map(createPartChip));
  setContent("modalities", (getModalities().length > 1 || probe.needsModality) && createModalityChips());
  getButton("other-pages").hidden = !editedProbe.isMultiPage;
  getButton("other-face").hidden = editedProbe.isAligned;
  renderRegionChips(editedProbe);
  renderEditor(editedProbe);
  const invalidCondition = probe.searchError?.code === "bad_filter" ? probe.searchError.invalidValue : undefined;
  filterPanel.render(probe.settings.value.where, invalidCondition, probe);
  const filterHint = galleryInfo.columns.length
    ? "A range may have one end. People with no value stay in."
    : "This gallery has no records to filter by. They come from a manifest's extra columns.";
  setContent("filter-hint", filterHint);
}

/** @param {Probe} probe */
function renderRegionChips(probe) {
  const { ignore: ignoredRegions = [], masks = [] } = probe.settings.value;
  const regionChips = galleryInfo.regions.map((region) => {
    const isIgnored = ignoredRegions.includes(region);
    const ignore = isIgnored ? ignoredRegions.filter((name) => name !== region) : [...ignoredRegions, region];
    return createChip(region, isIgnored, () => editSettings(getEditedProbe(), { ignore }));
  });
  const maskChips = masks.map((mask, index) =>
    createChip(mask.name, true, () => editSettings(getEditedProbe(), { masks: masks.toSpliced(index, 1) })),
  );
  setContent("regions", regionChips, maskChips);
}

/**
 * Display the image and settings of `probe` in the editor. This is synchronous once the image has been loaded.
 * @param {Probe} probe
 */
async function renderEditor(probe) {
  if (!probe.imageModel) editorElement.style.visibility = "hidden";
  const model = probe.imageModel ?? (await loadImageModel(probe));
  const { selectedProbe } = workspace;
  if (probe !== editedProbe || !selectedProbe) return;
  const settings = probe.settings.value;
  const isModelStale = !isJsonEqual(getEditorSettings(settings), model.getSettings());
  if (isModelStale && !editor.isEditing) model.setSettings(settings);
  if (!editor.isShowing(model)) editor.showModel(model);
  else if (isModelStale) editor.refresh();
  editor.updateHistoryButtons();
  editorElement.style.visibility = "";
  editorElement.inert = workspace.isClosed;
  renderIgnoredRegions(selectedProbe, probe);
}

/**
 * Shade the ignored regions in the editor. They are in aligned-face coordinates, so this needs the alignment from the
 * last search.
 * @param {Probe} selectedProbe
 * @param {Probe} imageProbe
 */
function renderIgnoredRegions(selectedProbe, imageProbe) {
  const alignedProbe = selectedProbe.candidateList?.probes[selectedProbe.imageProbes.indexOf(imageProbe)];
  const { ignore = [], masks = [] } = imageProbe.settings.value;
  const urls = masks.length ? [alignedProbe?.ignored] : ignore.map((region) => galleryInfo.overlays[region]);
  editor.setOverlays(alignedProbe ? urls.filter((url) => typeof url === "string") : [], alignedProbe?.place);
}

/**
 * Open the probe of the detected face `faceIndex` and return true, or return false if it is the edited probe's face.
 * @param {number} faceIndex
 */
function switchToFaceProbe(faceIndex) {
  if (getEditedProbe().faceIndex === faceIndex) return false;
  ensureFaceProbe(getEditedProbe(), faceIndex).then((probe) => {
    editedProbe = probe;
    selectProbe(workspace.selectedProbe?.parts.includes(probe) ? workspace.selectedProbe : probe);
  });
  return true;
}

/** Copy the editor's settings to the edited probe. Landmarks on another face go to a new probe if they need one. */
async function applyEditorSettings() {
  const probe = getEditedProbe();
  const settings = editor.model.getSettings();
  if (!settings.landmarks || !needsSeparateProbe(probe, settings.landmarks)) {
    editSettings(probe, settings);
    return;
  }
  editSettings(probe, { ...settings, landmarks: probe.faceLandmarks });
  selectProbe(await addManualFaceProbe(probe, settings.landmarks));
  showToast("These points are on another face, which is now a separate probe with its own filters and shortlist.");
}

/** @param {HistoryDirection} direction */
function applyHistoryStep(direction) {
  const changes = applyStep(direction, (target) => {
    if (!target.isCombination) editedProbe = target;
  });
  const label = ANNOUNCED_SETTING_LABELS[Object.keys(changes)[0]];
  if (label) showToast(`${direction === "undo" ? "Undid" : "Redid"} the change to the ${label}.`);
}

/**
 * Add a probe for each opened page of `files`, and select the first.
 * @param {File[]} files
 */
async function addProbeFiles(files) {
  if (workspace.isClosed) {
    showErrorToast("This case is closed. Reopen it to add a probe.");
    return;
  }
  const target = workspace;
  /** @type {string[]} */
  const errorMessages = [];
  let hasSelectedProbe = false;
  // Blurring commits a partially typed filter to the probe that is selected now.
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
  pendingFileCount += files.length;
  requestRender();
  for (const file of files) {
    const models = await openImageFile(file).catch((error) => {
      errorMessages.push(toWorkbenchError(error).message);
      return [];
    });
    pendingFileCount -= 1;
    for (const model of target === workspace ? models : []) {
      const probe = addImageProbe(model);
      if (!hasSelectedProbe) selectProbe(probe);
      hasSelectedProbe = true;
    }
    if (models.length > 1) showToast(`Added ${models.length} pages of ${file.name}. Each is a probe of its own.`);
    requestRender();
  }
  if (errorMessages.length) showErrorToast(errorMessages.join("\n"));
}

async function addOtherPages() {
  const source = getEditedProbe();
  const models = await promptForPages(await loadOriginalFile(source));
  if (!models.length || !workspace.probes.includes(source)) return;
  const [firstProbe] = models.map((model) => addImageProbe(model));
  selectProbe(firstProbe);
}

/**
 * Handle the undo and redo shortcuts. The browser's default would change the last edited text field, even a hidden one.
 * @param {KeyboardEvent} event
 */
function handleHistoryShortcut(event) {
  const direction = getShortcutDirection(event);
  if (!direction) return;
  event.preventDefault();
  if (!getElement("search-view").hidden && !document.querySelector("dialog[open]")) editor.applyStep(direction);
}

addListener("render", renderPanel);
addEventListener("keydown", handleHistoryShortcut);
bindFileInput(getInput("probe-files"), getElement("search-view"), addProbeFiles);
getButton("add-probe").onclick = openFileChooser;
getButton("remove-probe").onclick = () => removeProbe(getSelectedProbe());
getButton("combine").onclick = promptForCombination;
bindAction("other-pages", addOtherPages);
bindAction("other-face", async () => selectProbe(await addManualFaceProbe(getEditedProbe())));
