// The image editor, in which the user places and drags landmarks and paints over regions to ignore.

/** @import { ImageModel } from "./image_model.js" */
/** @import { AffineTransform, Child, HistoryDirection, Point, Stroke, UndoController } from "./types.js" */
import { createChip, createHint, createIconButton } from "./components.js";
import { createElement, loadImage, setChildren, setPressed } from "./dom.js";
import { getShortcutDirection } from "./keyboard_shortcuts.js";
import { findFaceIndex } from "./landmarks.js";
import { clamp, isJsonEqual, requireValue } from "./utils.js";
import { toPixelPoint, Viewport } from "./viewport.js";

const LANDMARK_NAMES = [
  "eye on the left",
  "eye on the right",
  "tip of the nose",
  "mouth's left corner",
  "mouth's right corner",
];
/** @type {Record<string, Point | undefined>} */
const ARROW_KEY_OFFSETS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SHIFT_KEY_STEP_PX = 10;
const DRAG_THRESHOLD_PX = 2;
const ZOOM_BUTTON_FACTOR = 1.5;
const STROKE_COLOR = "rgb(36 54 79 / 80%)";

/** Displays an ImageModel, and edits it in place. */
export class ImageEditor {
  /** @type {{ model: ImageModel, viewport: Viewport } | null} */
  #displayed = null;
  /** @type {{ urls: string[], transform: AffineTransform | undefined, images: HTMLImageElement[] }} */
  #overlays = { urls: [], transform: undefined, images: [] };
  /** @type {Point | null} The point to which the arrow keys have moved the next landmark's handle. */
  #keyboardCursor = null;
  #isPaintMode = false;
  #isDragging = false;
  #isNudging = false; // an arrow key is moving a landmark

  #onEdit;
  #interceptFaceSelection;
  #undoController;

  #canvas = createElement("canvas", { tabIndex: -1 });
  #handles = LANDMARK_NAMES.map((name, index) => this.#createHandle(name, index));
  #viewportElement = createElement("div.viewport", {}, this.#canvas, this.#handles);
  #landmarkModeButton = createElement("button", { onclick: () => this.#setPaintMode(false) }, "Points");
  #paintModeButton = createElement("button", { onclick: () => this.#setPaintMode(true) }, "Paint out");
  #brushSizeInput = createElement("input.grow", {
    type: "range",
    min: "8",
    max: "80",
    value: "30",
    ariaLabel: "Brush size",
  });
  #undoButton = createElement("button.link", { title: "Ctrl+Z", onclick: () => this.applyStep("undo") }, "Undo");
  #redoButton = createElement(
    "button.link",
    { title: "Ctrl+Shift+Z or Ctrl+Y", onclick: () => this.applyStep("redo") },
    "Redo",
  );
  #actionRow = createElement("div.row");
  #footer = createElement("div.editor-footer");

  /**
   * @param {HTMLElement} container
   * @param {object} options
   * @param {() => unknown} options.onEdit Called after each completed edit.
   * @param {boolean} [options.canPaint]
   * @param {(faceIndex: number) => boolean} [options.interceptFaceSelection] Returns true to override the default.
   * @param {UndoController} [options.undoController] Replaces the model's own history.
   */
  constructor(container, { onEdit, canPaint = false, interceptFaceSelection, undoController }) {
    this.#onEdit = onEdit;
    this.#interceptFaceSelection = interceptFaceSelection;
    this.#undoController = undoController;
    const toolbar = createElement(
      "div.row",
      {},
      canPaint && createElement("span.button-group", {}, this.#landmarkModeButton, this.#paintModeButton),
      createElement("span.grow"),
      createIconButton("minus", "Zoom out", () => this.#zoomBy(1 / ZOOM_BUTTON_FACTOR)),
      createIconButton("plus", "Zoom in", () => this.#zoomBy(ZOOM_BUTTON_FACTOR)),
      createIconButton("rotate", "Rotate", () => this.#rotate()),
    );
    setChildren(container, toolbar, this.#viewportElement, this.#actionRow, this.#footer);
    container.classList.add("editor");
    this.#canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      if (this.#isPaintMode) this.#startStroke(event);
      else this.#startPanOrPlacement(event);
    };
    this.#viewportElement.onwheel = (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.#zoomBy(Math.exp(-clamp(event.deltaY, -30, 30) / 100));
    };
    container.closest("dialog")?.addEventListener("keydown", (event) => {
      const direction = getShortcutDirection(event);
      if (direction) this.applyStep(direction);
    });
    new ResizeObserver(() => this.#draw()).observe(this.#viewportElement);
  }

  /** The displayed model. Reading it before the first `showModel` throws. */
  get model() {
    return requireValue(this.#displayed, "the editor's model").model;
  }

  get #viewport() {
    return requireValue(this.#displayed, "the editor's model").viewport;
  }

  /** Whether an edit is in progress, during which the model's settings must not be replaced. */
  get isEditing() {
    return this.#isDragging || this.#isNudging;
  }

  /** @param {ImageModel} model */
  isShowing(model) {
    return this.#displayed?.model === model;
  }

  /** @param {ImageModel} model */
  showModel(model) {
    this.#keyboardCursor = null;
    model.commitEdit();
    this.#resetViewport(model);
    this.refresh();
  }

  /** Redraw after the model was changed from outside. */
  refresh() {
    this.#setPaintMode(this.#isPaintMode && this.model.hasAllLandmarks);
  }

  /**
   * Undo or redo one edit, unless another is in progress.
   * @param {HistoryDirection} direction
   */
  applyStep(direction) {
    if (this.isEditing) return;
    if (this.#undoController) {
      this.#undoController.applyStep(direction);
    } else if (this.model.canStep(direction)) {
      this.model.applyStep(direction);
      this.refresh();
      this.#onEdit();
    }
  }

  updateHistoryButtons() {
    const undoController = this.#undoController ?? this.model;
    this.#undoButton.disabled = !undoController.canStep("undo");
    this.#redoButton.disabled = !undoController.canStep("redo");
  }

  /**
   * Draw the images at `urls` over the model's image.
   * @param {string[]} urls Images in aligned-face coordinates.
   * @param {AffineTransform | undefined} transform Maps those coordinates to the model's.
   */
  async setOverlays(urls, transform) {
    if (isJsonEqual([urls, transform], [this.#overlays.urls, this.#overlays.transform])) return;
    this.#overlays = { urls, transform, images: [] };
    const overlays = this.#overlays; // a later call may replace the field during loading
    overlays.images = await Promise.all(urls.map(loadImage));
    this.#draw();
  }

  /** @param {ImageModel} model */
  #resetViewport(model) {
    this.#displayed = { model, viewport: new Viewport(model, this.#viewportElement) };
  }

  /**
   * Track the pointer of `startEvent` until it is released. Movement within DRAG_THRESHOLD_PX counts as a click.
   * @param {HTMLElement} element
   * @param {PointerEvent} startEvent
   * @param {(event: PointerEvent) => void} onMove
   * @param {(hasMoved: boolean) => void} onEnd
   */
  #trackDrag(element, startEvent, onMove, onEnd) {
    let hasMoved = false;
    this.#isDragging = true;
    element.setPointerCapture(startEvent.pointerId);
    element.onpointermove = (event) => {
      const distance = Math.hypot(event.clientX - startEvent.clientX, event.clientY - startEvent.clientY);
      hasMoved ||= distance > DRAG_THRESHOLD_PX;
      if (!hasMoved) return;
      onMove(event);
      this.#draw();
    };
    element.onpointerup = element.onpointercancel = () => {
      element.onpointermove = element.onpointerup = element.onpointercancel = null;
      this.#isDragging = false;
      onEnd(hasMoved);
    };
  }

  /**
   * Return the handle of the landmark `index`. The next unplaced landmark's handle is visible only while it has the
   * keyboard focus.
   * @param {string} name
   * @param {number} index
   */
  #createHandle(name, index) {
    const handle = createElement("button.landmark", { title: name, ariaLabel: name });
    handle.classList.toggle("eye", index < 2);
    handle.onpointerdown = (startEvent) => {
      this.#trackDrag(
        handle,
        startEvent,
        (event) => this.#moveLandmarkToPointer(index, event),
        (hasMoved) => hasMoved && this.#commitEdit(),
      );
    };
    handle.onkeydown = (event) => this.#handleLandmarkKey(index, event);
    handle.onkeyup = handle.onblur = () => {
      if (!this.#isNudging) return;
      this.#isNudging = false;
      this.#commitEdit();
    };
    return handle;
  }

  /**
   * Return the landmark `index`, or the point at which Enter would place it.
   * @param {number} index
   */
  #getHandlePoint(index) {
    return this.model.landmarks.at(index) ?? this.#keyboardCursor ?? toPixelPoint(this.#viewport.center);
  }

  /**
   * Move the handle `index` with the arrow keys, or place its landmark with Enter or Space.
   * @param {number} index
   * @param {KeyboardEvent} event
   */
  #handleLandmarkKey(index, event) {
    const { landmarks } = this.model;
    const isPlaced = index < landmarks.length;
    const offset = ARROW_KEY_OFFSETS[event.key];
    if (offset) {
      event.preventDefault();
      const step = event.shiftKey ? SHIFT_KEY_STEP_PX : 1;
      const { x, y } = this.#viewport.toElementPosition(this.#getHandlePoint(index));
      const position = this.#viewport.toImagePosition(x + step * offset[0], y + step * offset[1]);
      const point = toPixelPoint(this.#viewport.clampToImage(position));
      if (isPlaced) landmarks[index] = point;
      else this.#keyboardCursor = point;
      this.#isNudging ||= isPlaced;
      this.#draw();
    } else if (["Enter", " "].includes(event.key) && !isPlaced) {
      event.preventDefault();
      landmarks[index] = this.#getHandlePoint(index);
      this.#commitEdit();
      this.#handles.at(index + 1)?.focus();
    }
  }

  /**
   * @param {number} index
   * @param {PointerEvent} event
   */
  #moveLandmarkToPointer(index, event) {
    this.model.landmarks[index] = toPixelPoint(this.#viewport.clampToImage(this.#viewport.getPointerPosition(event)));
  }

  /**
   * Pan if the pointer is dragged over a zoomed image. Otherwise place the next landmark, if any, where it was pressed.
   * @param {PointerEvent} startEvent
   */
  #startPanOrPlacement(startEvent) {
    const anchor = this.#viewport.getPointerPosition(startEvent);
    this.#trackDrag(
      this.#canvas,
      startEvent,
      (event) => this.#viewport.panToPointer(anchor, event),
      (hasMoved) => {
        if ((hasMoved && this.#viewport.zoom > 1) || this.model.hasAllLandmarks) return;
        this.#moveLandmarkToPointer(this.model.landmarks.length, startEvent);
        this.#commitEdit();
      },
    );
  }

  /**
   * Paint a stroke that follows the pointer. A stroke that is entirely outside the image is discarded.
   * @param {PointerEvent} startEvent
   */
  #startStroke(startEvent) {
    /** @param {PointerEvent} event */
    const getPoint = (event) => toPixelPoint(this.#viewport.getPointerPosition(event));
    const width = Math.round((100 * this.#brushSizeInput.valueAsNumber) / this.#viewport.scale) / 100;
    const stroke = { width, path: [getPoint(startEvent)] };
    this.model.strokes.push(stroke);
    this.#draw();
    this.#trackDrag(
      this.#canvas,
      startEvent,
      (event) => stroke.path.push(getPoint(event)),
      () => {
        const isOnImage = stroke.path.some((point) => isJsonEqual(point, this.#viewport.clampToImage(point)));
        if (!isOnImage) this.model.strokes.pop();
        this.#commitEdit();
      },
    );
  }

  /** @param {number} factor */
  #zoomBy(factor) {
    this.#viewport.zoomBy(factor);
    this.#draw();
  }

  #rotate() {
    this.model.quarterTurns = (this.model.quarterTurns + 1) % 4;
    this.#commitEdit();
  }

  /** @param {number} faceIndex */
  #selectFace(faceIndex) {
    if (this.#interceptFaceSelection?.(faceIndex)) return;
    this.model.selectFace(faceIndex);
    this.#resetViewport(this.model);
    this.#commitEdit();
  }

  /** @param {boolean} isPaintMode */
  #setPaintMode(isPaintMode) {
    this.#isPaintMode = isPaintMode;
    setPressed(this.#landmarkModeButton, !isPaintMode);
    setPressed(this.#paintModeButton, isPaintMode);
    this.#viewportElement.classList.toggle("painting", isPaintMode);
    this.#renderControls();
    this.#draw();
  }

  #commitEdit() {
    this.model.commitEdit();
    this.#renderControls();
    this.#draw();
    this.#onEdit();
  }

  /**
   * Return a button that applies `editModel` and commits the edit.
   * @param {string} label
   * @param {() => unknown} editModel
   */
  #createEditButton(label, editModel, disabled = false) {
    const button = createElement("button.link", { disabled }, label);
    button.onclick = () => {
      editModel();
      this.#commitEdit();
    };
    return button;
  }

  /** @param {Child[]} buttons Displayed after the Undo and Redo buttons. */
  #renderActionRow(...buttons) {
    setChildren(this.#actionRow, this.#undoButton, this.#redoButton, createElement("span.grow"), buttons);
  }

  #renderControls() {
    const { strokes, hasAllLandmarks, isAligned } = this.model;
    this.#viewportElement.classList.toggle("placing-landmarks", !hasAllLandmarks);
    this.updateHistoryButtons();
    if (this.#isPaintMode) {
      this.#renderActionRow(this.#createEditButton("Clear", () => strokes.splice(0), !strokes.length));
      const brushRow = createElement("div.row.hint", {}, "Brush", this.#brushSizeInput);
      setChildren(this.#footer, brushRow, createHint("Paint over what is uncertain."));
    } else if (isAligned) {
      this.#renderActionRow();
      setChildren(this.#footer, createHint("Taken as already cropped, so it has no points."));
    } else {
      this.#renderLandmarkControls();
    }
  }

  #renderLandmarkControls() {
    const { landmarks, detectedFaces, hasAllLandmarks, unmodifiedFaceIndex } = this.model;
    const canReset = detectedFaces.length === 1 && unmodifiedFaceIndex < 0;
    this.#renderActionRow(
      canReset && this.#createEditButton("Reset", () => this.model.selectFace(0)),
      landmarks.length > 0 && this.#createEditButton("Place anew", () => landmarks.splice(0)),
    );
    const selectedIndex = findFaceIndex(detectedFaces, landmarks);
    const faceChips = detectedFaces.map((_, index) =>
      createChip(`Face ${index + 1}`, index === selectedIndex, () => this.#selectFace(index)),
    );
    setChildren(
      this.#footer,
      !hasAllLandmarks && createPlacementPrompt(this.model),
      faceChips.length > 1 && createElement("div.chips", {}, faceChips),
      hasAllLandmarks && createHint("Drag a point to correct it."),
    );
  }

  #draw() {
    const { clientWidth, clientHeight } = this.#viewportElement;
    if (!this.#displayed || !clientWidth) return;
    const { preview, bounds, size, strokes } = this.model;
    this.#canvas.width = clientWidth * devicePixelRatio;
    this.#canvas.height = clientHeight * devicePixelRatio;
    const context = requireValue(this.#canvas.getContext("2d"), "the 2D context");
    context.setTransform(new DOMMatrix().scale(devicePixelRatio).multiply(this.#viewport.transform));
    context.imageSmoothingQuality = "high";
    context.drawImage(preview, bounds[0], bounds[1], ...size);
    context.globalCompositeOperation = "source-atop"; // clips strokes and overlays to the image
    for (const stroke of strokes) drawStroke(context, stroke);
    const { images, transform } = this.#overlays;
    if (transform) {
      for (const image of images) drawOverlay(context, image, transform);
    }
    this.#positionHandles();
  }

  #positionHandles() {
    const { landmarks, hasAllLandmarks } = this.model;
    for (const [index, handle] of this.#handles.entries()) {
      const isPlaced = index < landmarks.length;
      const isNext = index === landmarks.length && !hasAllLandmarks;
      handle.hidden = this.#isPaintMode || !(isPlaced || isNext);
      handle.classList.toggle("next", !isPlaced);
      if (handle.hidden) continue;
      const { x, y } = this.#viewport.toElementPosition(this.#getHandlePoint(index));
      handle.style.left = `${x}px`;
      handle.style.top = `${y}px`;
    }
  }
}

/**
 * Return the prompt that names the next landmark to place.
 * @param {ImageModel} model
 */
function createPlacementPrompt({ landmarks, detectedFaces, isDetectorMissing }) {
  const reason = isDetectorMissing ? "There is no face detector. " : "No face was found. ";
  return createElement(
    "p.prompt",
    {},
    !detectedFaces.length && !landmarks.length && reason,
    "Click the ",
    createElement("strong", {}, LANDMARK_NAMES[landmarks.length]),
    ` (${landmarks.length + 1} of ${LANDMARK_NAMES.length}).`,
    createElement("span.hint", {}, " Or Tab to it, use the arrows and press Enter."),
  );
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Stroke} stroke
 */
function drawStroke(context, { width, path }) {
  const [startX, startY] = path[0];
  context.strokeStyle = STROKE_COLOR;
  context.lineCap = "round";
  context.lineJoin = "round";
  context.lineWidth = width;
  context.beginPath();
  context.moveTo(startX + 0.49, startY + 0.5); // offset by 0.01, since a zero-length line draws no dot
  for (const [x, y] of path) context.lineTo(x + 0.5, y + 0.5);
  context.stroke();
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {HTMLImageElement} image
 * @param {AffineTransform} transform Maps between pixel centers, hence the half-pixel offsets.
 */
function drawOverlay(context, image, [[a, c, translateX], [b, d, translateY]]) {
  context.save();
  context.transform(a, b, c, d, translateX + 0.5, translateY + 0.5);
  context.drawImage(image, -0.5, -0.5);
  context.restore();
}
