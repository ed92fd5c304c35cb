// Thumbnails and previews of probes.

/** @import { Probe } from "./probe.js" */
/** @import { Landmarks } from "./types.js" */
import { createElement, setChildren, setPressed } from "./dom.js";
import { createFacePreview } from "./face_preview.js";
import { getPreviewUrl } from "./face_probes.js";
import { selectProbe, workspace } from "./state.js";
import { requireValue } from "./utils.js";

const MAX_PART_PREVIEW_COUNT = 4;

/** @type {WeakMap<Probe, { button: HTMLButtonElement, badge: HTMLElement, previewKey: string }>} */
const thumbnails = new WeakMap();

/**
 * Return a preview of the face at `landmarks` in the image of `probe`, or of the full image if they are null.
 * @param {Probe} probe
 * @param {Landmarks | null} landmarks
 */
export function createProbePreview(probe, landmarks) {
  if (landmarks) return createFacePreview(getPreviewUrl(probe), requireValue(probe.size, "probe.size"), landmarks);
  return createElement("img", { src: getPreviewUrl(probe), alt: "", loading: "lazy" });
}

/**
 * Return the landmarks of `probe` if its image has other faces, whose probes would otherwise have identical previews.
 * @param {Probe} probe
 */
export const getPreviewLandmarks = (probe) => (probe.faceNumber ? probe.faceLandmarks : null);

/**
 * Update and return the cached thumbnail button of `probe`.
 * @param {Probe} probe
 */
export function renderThumbnail(probe) {
  const thumbnail = thumbnails.get(probe) ?? createThumbnail(probe);
  thumbnails.set(probe, thumbnail);
  const { button, badge } = thumbnail;
  const previewKey = JSON.stringify(probe.imageProbes.map(getPreviewLandmarks));
  if (thumbnail.previewKey !== previewKey) {
    const parts = probe.imageProbes.slice(0, MAX_PART_PREVIEW_COUNT);
    const previews = parts.map((part) => createProbePreview(part, getPreviewLandmarks(part)));
    setChildren(button, previews, badge);
    thumbnail.previewKey = previewKey;
  }
  button.title = button.ariaLabel = probe.title;
  if (button.firstChild instanceof HTMLImageElement) {
    button.firstChild.style.rotate = `${90 * (probe.settings.value.view?.turns ?? 0)}deg`;
  }
  badge.hidden = !probe.imageAwaitingLandmarks;
  setPressed(button, probe === workspace.selectedProbe);
  return button;
}

/** @param {Probe} probe */
function createThumbnail(probe) {
  const button = createElement("button.thumbnail", { onclick: () => selectProbe(probe) });
  button.classList.toggle("combined", probe.isCombination);
  return { button, badge: createElement("span.warning-badge", { title: "Needs points" }, "!"), previewKey: "" };
}
