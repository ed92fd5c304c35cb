// The zoom, pan and rotation with which the editor displays an image.
//
// Image coordinates are continuous, with the top-left pixel covering [0, 1) × [0, 1). A landmark or stroke point is
// 0.5 less on each axis, so that pixel centers are integers.

/** @import { ImageModel } from "./image_model.js" */
/** @import { Point } from "./types.js" */
import { measureEyes } from "./landmarks.js";
import { clamp } from "./utils.js";

const MAX_ZOOM = 40;
const MIN_AUTO_ZOOM = 1.3; // below this, the full image is displayed
const HEAD_HEIGHT_IN_EYE_DISTANCES = 4.6; // including a margin

/**
 * Convert image coordinates to a landmark or stroke point, rounded to two decimals.
 * @param {Point} position
 * @returns {Point}
 */
export function toPixelPoint([x, y]) {
  return [Math.round(100 * (x - 0.5)) / 100, Math.round(100 * (y - 0.5)) / 100];
}

/** Maps between the coordinates of one image and the CSS pixels of the element that displays it. */
export class Viewport {
  zoom = 1;
  #model;
  #element;

  /**
   * Create a viewport that is zoomed to the face in `model`, if it has one.
   * @param {ImageModel} model
   * @param {HTMLElement} element
   */
  constructor(model, element) {
    this.#model = model;
    this.#element = element;
    /** The image coordinates at the center of the element. */
    this.center = model.center;
    if (!model.hasAllLandmarks || model.isAligned) return;
    const eyes = measureEyes(model.landmarks);
    const zoom = Math.max(...model.size) / (HEAD_HEIGHT_IN_EYE_DISTANCES * eyes.distance);
    if (zoom > MIN_AUTO_ZOOM) {
      this.zoom = Math.min(zoom, MAX_ZOOM);
      this.center = eyes.center;
    }
  }

  /** The transform from image coordinates to the element's CSS pixels. */
  get transform() {
    const { size, quarterTurns } = this.#model;
    const { clientWidth, clientHeight } = this.#element;
    const [rotatedWidth, rotatedHeight] = quarterTurns % 2 ? size.toReversed() : size;
    const scale = this.zoom * Math.min(clientWidth / rotatedWidth, clientHeight / rotatedHeight);
    return new DOMMatrix()
      .translate(clientWidth / 2, clientHeight / 2)
      .rotate(90 * quarterTurns)
      .scale(scale)
      .translate(-this.center[0], -this.center[1]);
  }

  /** The number of CSS pixels per image pixel. */
  get scale() {
    const { a, b } = this.transform;
    return Math.hypot(a, b);
  }

  /**
   * Return the position of a landmark `point` in the element's CSS pixels.
   * @param {Point} point
   */
  toElementPosition([x, y]) {
    return this.transform.transformPoint({ x: x + 0.5, y: y + 0.5 });
  }

  /**
   * Return the image coordinates of a position in the element's CSS pixels.
   * @param {number} x
   * @param {number} y
   * @returns {Point}
   */
  toImagePosition(x, y) {
    const position = this.transform.inverse().transformPoint({ x, y });
    return [position.x, position.y];
  }

  /**
   * Return the image coordinates under the pointer of `event`.
   * @param {PointerEvent} event
   */
  getPointerPosition({ clientX, clientY }) {
    const { left, top } = this.#element.getBoundingClientRect();
    return this.toImagePosition(clientX - left, clientY - top);
  }

  /**
   * Clamp image coordinates to the centers of the image's outermost pixels.
   * @param {Point} position
   * @returns {Point}
   */
  clampToImage([x, y]) {
    const [left, top, right, bottom] = this.#model.bounds;
    return [clamp(x, left + 0.5, right - 0.5), clamp(y, top + 0.5, bottom - 0.5)];
  }

  /** @param {number} factor */
  zoomBy(factor) {
    this.zoom = clamp(this.zoom * factor, 1, MAX_ZOOM);
    if (this.zoom === 1) this.center = this.#model.center;
  }

  /**
   * Pan a zoomed image so that the image coordinates `anchor` are under the pointer of `event`.
   * @param {Point} anchor
   * @param {PointerEvent} event
   */
  panToPointer([anchorX, anchorY], event) {
    if (this.zoom === 1) return;
    const [pointerX, pointerY] = this.getPointerPosition(event);
    const [centerX, centerY] = this.center;
    this.center = this.clampToImage([centerX + anchorX - pointerX, centerY + anchorY - pointerY]);
  }
}
