// Defaults and projections of a probe's settings.

/** @import { EditorSettings, ImageSettings, ProbeSettings, SearchSettings } from "./types.js" */
import { getKeys } from "./utils.js";

/** @type {SearchSettings} */
export const DEFAULT_SEARCH_SETTINGS = { where: [], modality: null, aligned: false, top: 50 };

/** @type {Omit<ImageSettings, "view">} */
export const DEFAULT_IMAGE_SETTINGS = { landmarks: null, ignore: [], paint: [], masks: [] };

/**
 * Return a string that is equal for two searches if and only if their effective settings are equal.
 * @param {ProbeSettings[]} settingsList The settings of a probe, and then of each of its images.
 */
export function computeSearchKey([probeSettings, ...imageSettings]) {
  const searchValues = getKeys(DEFAULT_SEARCH_SETTINGS).map((key) => probeSettings[key]);
  const imageValues = imageSettings.map((settings) => getKeys(DEFAULT_IMAGE_SETTINGS).map((key) => settings[key]));
  return JSON.stringify([searchValues, imageValues]);
}

/**
 * Return the `settings` that the image editor changes, with a default `view` if none is stored.
 * @param {Partial<EditorSettings>} settings
 * @returns {EditorSettings}
 */
export function getEditorSettings({ landmarks = null, paint = [], view }) {
  return { landmarks, paint, view: view ?? { turns: 0, faces: landmarks ? [landmarks] : [], placing: null } };
}
