// The cached description of the gallery, and the polling that detects changes to it.

/** @import { GalleryInfo, GalleryState } from "./types.js" */
import { getJson } from "./api.js";
import { emitEvent } from "./events.js";

const PHOTO_ID_BATCH_SIZE = 500;

/** The last response of /api/info. It is empty until `refreshGalleryInfo` first succeeds, and no view opens before. */
export const galleryInfo = /** @type {GalleryInfo} */ ({});

/** @type {string | undefined} The gallery's state when `pollGallery` last queried every batch. */
let lastFullyCheckedState;

export const isGalleryInfoLoaded = () => Boolean(galleryInfo.name);

/** Return the modalities for which the gallery has a model. */
export const getModalities = () => Object.keys(galleryInfo.models);

/** Reload `galleryInfo`, and emit "gallery-refreshed". */
export async function refreshGalleryInfo() {
  Object.assign(galleryInfo, await getJson("info"));
  emitEvent("gallery-refreshed");
}

/**
 * Return the gallery's state, with those of `photoIds` that have been erased.
 * @param {number[]} photoIds
 * @returns {Promise<GalleryState>}
 */
export const fetchGalleryState = (photoIds) => getJson("state", { photo: photoIds });

/**
 * Refresh `galleryInfo` if the gallery has changed, and return those of `photoIds` that have been erased.
 * @param {number[]} photoIds
 */
export async function pollGallery(photoIds) {
  /** @param {number} offset */
  const fetchBatch = (offset) => fetchGalleryState(photoIds.slice(offset, offset + PHOTO_ID_BATCH_SIZE));
  const { state, missing: erasedIds } = await fetchBatch(0);
  if (state !== lastFullyCheckedState) {
    for (let offset = PHOTO_ID_BATCH_SIZE; offset < photoIds.length; offset += PHOTO_ID_BATCH_SIZE) {
      const { missing } = await fetchBatch(offset);
      erasedIds.push(...missing);
    }
    lastFullyCheckedState = state;
  }
  if (state !== galleryInfo.state) await refreshGalleryInfo();
  return erasedIds;
}
