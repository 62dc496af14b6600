export interface JsonLimits {
  bytes: number;
  values: number;
}

/** One request's body, or one entry of a config. Checking it can find a fault in each value, so those are limited too. */
export const ONE_OBJECT: JsonLimits = { bytes: 1_048_576, values: 20_000 };

const MAX_DEPTH = 64;
const MAX_HEAP_BYTES = 128 * 1024 * 1024;

/**
 * About what V8 needs for each part of parsed JSON. A map gets a new layout for each name that has not followed the
 * same names before, and a sparse array if it has a name that is a number.
 */
const HEAP_BYTES = { value: 24, container: 64, layout: 128, numericName: 320 };

const [QUOTE, BACKSLASH, COMMA, COLON, OPEN_MAP, CLOSE_MAP, OPEN_LIST, CLOSE_LIST] = Buffer.from('"\\,:{}[]');
const [ZERO = 0, NINE = 0] = Buffer.from('09');

/** Says why this much JSON is too much for the heap, if it is. */
export function crowdingOf(values: number, containers: number, otherBytes = 0): string | undefined {
  return values * HEAP_BYTES.value + containers * HEAP_BYTES.container + otherBytes > MAX_HEAP_BYTES
    ? 'has too many small values, lists or different names to hold in memory; apply it in parts'
    : undefined;
}

function endOfText(json: Uint8Array, start: number): number {
  let at = start;
  while (at < json.length && json[at] !== QUOTE) at += json[at] === BACKSLASH ? 2 : 1;
  return at;
}

/** FNV-1a, cut to the small integers that a set holds cheaply. */
function nextLayout(layout: number, json: Uint8Array, start: number, end: number): number {
  let hash = layout;
  for (let at = start; at <= end; at++) hash = Math.imul(hash ^ (json[at] ?? 0), 16_777_619);
  return hash >> 1;
}

/** An escape counts, since it may stand for a digit. */
function mayBeNumber(json: Uint8Array, start: number, end: number): boolean {
  for (let at = start; at < end && json[at] !== BACKSLASH; at++) {
    const byte = json[at] ?? 0;
    if (byte < ZERO || byte > NINE) return false;
  }
  return true;
}

/**
 * Says why JSON is too much to parse, if it is. It reads the bytes and builds nothing, because parsing can take
 * thirty times their size, and cannot be stopped halfway. Whether they are valid JSON is left to the parser.
 */
export function excessOf(json: Uint8Array, limits: JsonLimits): string | undefined {
  if (json.length > limits.bytes) return `must be at most ${limits.bytes} bytes`;
  const layouts = new Set<number>();
  const outerLayouts: number[] = [];
  let [layout, textStart, textEnd, values, containers, numericNames] = [0, 0, 0, 1, 0, 0];
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) {
      textStart = at + 1;
      at = textEnd = endOfText(json, textStart);
    } else if (byte === COLON) {
      layout = nextLayout(layout, json, textStart, textEnd);
      if (mayBeNumber(json, textStart, textEnd)) numericNames++;
      layouts.add(layout);
      // Each name is read once, however many colons follow it.
      textStart = textEnd;
    } else if (byte === COMMA) {
      values++;
    } else if (byte === OPEN_MAP || byte === OPEN_LIST) {
      if (outerLayouts.push(layout) > MAX_DEPTH) return `must be nested at most ${MAX_DEPTH} deep`;
      layout = 0;
      values++;
      containers++;
    } else if (byte === CLOSE_MAP || byte === CLOSE_LIST) {
      layout = outerLayouts.pop() ?? 0;
    } else continue;
    if (values > limits.values) return `must have at most ${limits.values} values`;
    const nameBytes = layouts.size * HEAP_BYTES.layout + numericNames * HEAP_BYTES.numericName;
    const crowding = crowdingOf(values, containers, nameBytes);
    if (crowding) return crowding;
  }
  return undefined;
}
