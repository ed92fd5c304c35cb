// Previews of a face that is not in the gallery.

/** @import { Landmarks, Size } from "./types.js" */
import { createElement, loadImage } from "./dom.js";
import { measureEyes } from "./landmarks.js";
import { requireValue } from "./utils.js";

const WIDTH_PX = 200;
const HEIGHT_PX = 250;
const EYE_DISTANCE_PX = 56;
const EYE_LINE_FRACTION = 0.46; // of the height, from the top

/**
 * Return a canvas that shows the face at `landmarks` upright.
 * @param {string} imageUrl
 * @param {Size} originalSize The size of the image to which `landmarks` refer.
 * @param {Landmarks} landmarks
 */
export function createFacePreview(imageUrl, [width, height], landmarks, label = "") {
  const properties = { width: WIDTH_PX, height: HEIGHT_PX, role: "img", ariaLabel: label };
  const canvas = createElement("canvas.face-preview", properties);
  const context = requireValue(canvas.getContext("2d"), "the 2D context");
  const {
    center: [centerX, centerY],
    distance,
    angle,
  } = measureEyes(landmarks);
  const scale = EYE_DISTANCE_PX / distance;
  context.translate(WIDTH_PX / 2, HEIGHT_PX * EYE_LINE_FRACTION);
  context.rotate(-angle);
  context.scale(scale, scale);
  context.translate(-centerX, -centerY);
  context.imageSmoothingQuality = "high";
  loadImage(imageUrl).then((image) => context.drawImage(image, 0, 0, width, height));
  return canvas;
}
