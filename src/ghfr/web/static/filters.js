// The filter panel: one control for each metadata column, suited to its type, so that the user needs no filter syntax.

/** @import { ColumnType } from "./types.js" */
import { createChip } from "./components.js";
import { createElement, setChildren, setPressed } from "./dom.js";
import {
  formatChoiceCondition,
  formatRangeCondition,
  formatTextCondition,
  parseCondition,
  parseRange,
  quoteValue,
  splitValues,
} from "./filter_syntax.js";
import { formatColumnLabel } from "./format.js";
import { galleryInfo } from "./gallery_info.js";

/** @typedef {{ condition: string, element: HTMLElement, errorElement: HTMLElement }} FilterRow */
/** @typedef {(condition: string) => void} ConditionSetter An empty string clears the condition. */

/** @type {Partial<Record<ColumnType, [lower: string, upper: string]>>} */
const RANGE_PLACEHOLDERS = { date: ["1970", "1980"], height: ["170", "6'1\""], number: ["from", "to"] };
/** @type {Record<ColumnType, string>} */
const ERROR_MESSAGES = {
  date: "Give years, or dates like 1980-12-31, the earlier first.",
  height: "Give heights like 180 or 5'11\", the lower first.",
  number: "Give numbers, the lower first.",
  text: "Give a value, or several with commas between them.",
};

export class FilterPanel {
  /** @type {string[]} In the syntax of the API's `where` field. */
  conditions = [];
  /** @type {FilterRow[]} */
  #rows = [];
  #renderedKey = "";
  /** @type {object | undefined} */
  #renderedOwner;
  #container;
  #onChange;

  /**
   * @param {HTMLElement} container
   * @param {(conditions: string[]) => unknown} onChange
   */
  constructor(container, onChange) {
    this.#container = container;
    this.#onChange = onChange;
  }

  /**
   * Display `conditions`. The controls are rebuilt only if the conditions, the columns or `owner` changed, so that
   * partially typed text is preserved.
   * @param {string[]} conditions
   * @param {string} [invalidCondition] The condition that the server rejected.
   * @param {object} [owner] The object to which the conditions belong.
   */
  render(conditions, invalidCondition, owner) {
    this.conditions = conditions;
    if (this.#renderedKey !== this.#computeKey() || owner !== this.#renderedOwner) {
      this.#rebuildRows();
      this.#renderedOwner = owner;
    }
    for (const { condition, element, errorElement } of this.#rows) {
      const isInvalid = Boolean(invalidCondition) && condition === invalidCondition;
      const isNewlyInvalid = isInvalid && errorElement.hidden;
      errorElement.hidden = !isInvalid;
      if (isNewlyInvalid) errorElement.scrollIntoView({ block: "nearest" });
      for (const input of element.querySelectorAll("input")) input.ariaInvalid = String(isInvalid);
    }
  }

  #computeKey() {
    return JSON.stringify([galleryInfo.types, galleryInfo.choices, this.conditions]);
  }

  #rebuildRows() {
    const unassignedConditions = [...this.conditions];
    this.#rows = galleryInfo.columns.map((column) => {
      const index = unassignedConditions.findIndex((condition) => parseCondition(condition).column === column);
      const [condition = ""] = index < 0 ? [] : unassignedConditions.splice(index, 1);
      return this.#createColumnRow(column, condition);
    });
    this.#rows.push(...unassignedConditions.map((condition) => this.#createExtraRow(condition)));
    this.#renderedKey = this.#computeKey();
    setChildren(
      this.#container,
      this.#rows.map(({ element }) => element),
    );
  }

  /**
   * @param {FilterRow} row
   * @param {string} condition
   */
  #commitCondition(row, condition) {
    row.condition = condition;
    // `getShortcutDirection` recognizes a committed input by this equality.
    for (const input of row.element.querySelectorAll("input")) input.defaultValue = input.value;
    this.conditions = this.#rows.map((filterRow) => filterRow.condition).filter(Boolean);
    this.#renderedKey = this.#computeKey();
    this.#onChange(this.conditions);
  }

  /**
   * @param {string} label
   * @param {string} condition
   * @param {string} errorMessage Displayed if the server rejects the condition.
   * @param {(setCondition: ConditionSetter) => HTMLElement} createControl
   * @returns {FilterRow}
   */
  #createRow(label, condition, errorMessage, createControl) {
    const control = createControl((newCondition) => this.#commitCondition(row, newCondition));
    const errorElement = createElement("p.error", { role: "status", hidden: true }, errorMessage);
    const element = createElement("div.filter", {}, createElement("span", {}, label), control, errorElement);
    const row = { condition, element, errorElement };
    return row;
  }

  /**
   * @param {string} column
   * @param {string} condition
   */
  #createColumnRow(column, condition) {
    const errorMessage = ERROR_MESSAGES[galleryInfo.types[column]];
    return this.#createRow(formatColumnLabel(column), condition, errorMessage, (setCondition) =>
      createColumnControl(column, condition, setCondition),
    );
  }

  /**
   * Return a row for a second condition on a column, or for one on a column that no longer exists.
   * @param {string} condition
   * @returns {FilterRow}
   */
  #createExtraRow(condition) {
    const row = this.#createRow("also", condition, "This cannot be used. Press it to take it off.", (setCondition) => {
      const chip = createChip(condition, true, () => {
        row.element.hidden = true;
        setCondition("");
      });
      return createElement("div.chips", {}, chip);
    });
    return row;
  }
}

/**
 * Return the most specific control that can display `condition`, even if the type of `column` has since changed.
 * @param {string} column
 * @param {string} condition
 * @param {ConditionSetter} setCondition
 */
function createColumnControl(column, condition, setCondition) {
  const { operator, operand } = parseCondition(condition);
  const isEquality = !operator || operator === "=";
  const choices = galleryInfo.choices[column];
  if (choices && isEquality) return createChoiceControl(column, choices, new Set(splitValues(operand)), setCondition);
  const placeholders = RANGE_PLACEHOLDERS[galleryInfo.types[column]];
  const bounds = parseRange(condition);
  if (placeholders && bounds) return createRangeControl(column, bounds, placeholders, setCondition);
  return createTextControl(column, isEquality ? operand : operator + operand, setCondition);
}

/**
 * @param {string} ariaLabel
 * @param {string} defaultValue
 * @param {string} placeholder
 */
function createFilterInput(ariaLabel, defaultValue, placeholder) {
  return createElement("input", { defaultValue, placeholder, autocomplete: "off", ariaLabel });
}

/**
 * @param {string} column
 * @param {string[]} choices
 * @param {Set<string>} selectedValues
 * @param {ConditionSetter} setCondition
 */
function createChoiceControl(column, choices, selectedValues, setCondition) {
  const chips = [...new Set([...choices, ...selectedValues])].map((value) => {
    const chip = createChip(value, selectedValues.has(value), () => {
      if (selectedValues.has(value)) selectedValues.delete(value);
      else selectedValues.add(value);
      setPressed(chip, selectedValues.has(value));
      setCondition(formatChoiceCondition(column, [...selectedValues]));
    });
    return chip;
  });
  return createElement("div.chips", { role: "group", ariaLabel: formatColumnLabel(column) }, chips);
}

/**
 * @param {string} column
 * @param {[string, string]} bounds
 * @param {[string, string]} placeholders
 * @param {ConditionSetter} setCondition
 */
function createRangeControl(column, bounds, placeholders, setCondition) {
  const label = formatColumnLabel(column);
  const lowerInput = createFilterInput(`${label} from`, bounds[0], placeholders[0]);
  const upperInput = createFilterInput(`${label} to`, bounds[1], placeholders[1]);
  const onchange = () => setCondition(formatRangeCondition(column, lowerInput.value.trim(), upperInput.value.trim()));
  return createElement("div.row", { onchange }, lowerInput, "–", upperInput);
}

/**
 * @param {string} column
 * @param {string} text
 * @param {ConditionSetter} setCondition
 */
function createTextControl(column, text, setCondition) {
  const options = galleryInfo.values[column].map((value) => createElement("option", { value: quoteValue(value) }));
  const suggestions = createElement("datalist", { id: crypto.randomUUID() }, options);
  const input = createFilterInput(formatColumnLabel(column), text, "Any");
  input.setAttribute("list", suggestions.id);
  input.onchange = () => setCondition(formatTextCondition(column, input.value.trim()));
  return createElement("div", {}, input, suggestions);
}
