import {
  type Alias,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  LineCounter,
  type Pair,
  type ParsedNode,
  parseDocument,
  visit,
  type YAMLError,
} from 'yaml';
import { z } from 'zod';
import { Faults } from '../../config/faults.js';
import { MAX_AGENTS, MAX_CONFIG_BYTES, TOO_LARGE } from '../../config/limits.js';
import { Refusal } from '../../support/errors.js';
import { crowdingOf } from '../../support/json-limits.js';
import type { Environment } from '../environment.js';
import { type Piece, piecesOf } from './pieces.js';

type Node = ParsedNode | null;
type Entry = Pair<ParsedNode, Node>;
type Path = (string | number)[];

const MAX_DEPTH = 32;
const VARIABLE = /\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?/g;

export function escapeVariables(text: string): string {
  return text.replaceAll('${', () => '$${');
}

/** An anchor's value, and the bytes and levels that each alias of it adds. */
interface Anchored {
  node: Node;
  value: unknown;
  size: number;
  levels: number;
}

/** Its bytes as JSON, with the comma or colon after it. */
function sizeOf(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value)) + 1;
}

function nameOf({ key }: Entry): string | undefined {
  return isScalar(key) ? key.source : undefined;
}

/** What `<<: *defaults`, `<<: [*a, *b]` or `<<: &defaults {…}` merges. */
function mergedBy(entry: Entry): Node[] {
  if (nameOf(entry) !== '<<') return [];
  const sources = isSeq(entry.value) ? entry.value.items : [entry.value];
  return sources.every((source) => isAlias(source) || isMap(source)) ? sources : [];
}

function describeSyntaxError({ code, message }: YAMLError, lineText: string): string {
  if (code === 'MULTIPLE_DOCS') return 'must be one YAML document, and a second starts here';
  if (lineText.startsWith('```')) return 'is a Markdown fence; delete this line';
  const sign = /(?::|^\s*-)\s+(\*(?![\w-])|[@%`])/.exec(lineText)?.[1];
  if (sign)
    return `text that starts with ${sign} must be in quotes${sign === '*' ? ', as in cron: "*/5 * * * *"' : ''}`;
  if (code === 'BLOCK_AS_IMPLICIT_KEY' && /: .*: /.test(lineText))
    return 'text that has ": " in it must be in quotes';
  if (/[{[].*[^'"]\$\{/.test(lineText)) return 'inside { } or [ ], a ${NAME} must be in quotes';
  if (lineText.includes('\u00A0'))
    return 'has a no-break space, as text from a web page can; type a plain one';
  // The parser's message quotes the faulty text, which may be a secret, so cut that off.
  return message.replace(/: ["!].*/s, '');
}

/**
 * A configuration file, with its aliases and variables filled in. The parser's own conversion takes
 * quadratic time over aliases and duplicate keys, and refuses a hundred uses of one anchor.
 */
export class ConfigFile {
  readonly name: string;
  readonly #env: Environment;
  readonly #lines = new LineCounter();
  readonly #sections = new Map<string, unknown>();
  readonly #anchors = new Map<string, Anchored>();
  readonly #targets = new WeakMap<Alias, Node>();
  readonly #faults = new Faults();
  /** Where each section and each of its entries starts, by names such as `agents[2]`. */
  readonly #offsets = new Map<string, number>();
  /** It is kept only for a file of one piece, whose faults then get the line of their field. */
  #root: Node = null;
  #size = 0;
  #values = 0;
  #containers = 0;
  #deepest = 0;

  constructor(name: string, text: string, env: Environment) {
    this.name = name;
    this.#env = env;
    this.#lines.addNewLine(0);
    for (const { index } of text.matchAll(/\n/g)) this.#lines.addNewLine(index + 1);
    for (const piece of piecesOf(text)) this.#readPiece(piece, this.#parse(piece, text));
    this.#faults.throwIfAny();
  }

  /** Gives the content once, because a large file and the server's answer to it do not both fit in a small heap. */
  takeContent(): Record<string, unknown> {
    const sections = [...this.#sections].filter(([section]) => !section.startsWith('x-'));
    this.#sections.clear();
    return Object.fromEntries(sections);
  }

  /** Puts the file and line before a fault that the server found, such as `agents[2].timeout: reason`. */
  withLine(fault: string): string {
    const node = this.#find(fault, this.#root, []);
    const offset = node?.range[0] ?? this.#offsets.get(/^[^.[:]+(\[\d+\])?/.exec(fault)?.[0] ?? '');
    return offset === undefined ? fault : `${this.#placeAt(offset)}: ${fault}`;
  }

  /** Gives its nodes their offsets in the whole file. */
  #parse({ text, start, shift }: Piece, wholeText: string): Node {
    if (text === undefined)
      throw new Refusal(
        'invalid',
        `${this.#placeAt(start)}: has a part that is too large to read in this much memory; split it, or raise --max-old-space-size in NODE_OPTIONS`,
      );
    const { contents, errors, warnings } = parseDocument(text, {
      schema: 'core',
      resolveKnownTags: false,
      uniqueKeys: false,
      prettyErrors: false,
    });
    const { lineStarts, linePos } = this.#lines;
    const firstOfLine = new Map(
      [...errors, ...warnings].toReversed().map((error) => [linePos(error.pos[0] + shift).line, error]),
    );
    for (const [line, error] of [...firstOfLine].toReversed()) {
      const lineText = wholeText.slice(lineStarts[line - 1], lineStarts[line]);
      this.#faults.addLine(`${this.name}:${line}: ${describeSyntaxError(error, lineText.slice(0, 1000))}`);
    }
    if (firstOfLine.size > 0) this.#faults.throwIfAny();
    if (shift !== 0) {
      visit(contents, {
        Node(_key, { range }) {
          if (range) range[0] += shift;
        },
      });
    }
    return contents;
  }

  #readPiece(piece: Piece, root: Node): void {
    if (!isMap(root)) throw new Refusal('invalid', `${this.name}: must have sections, such as "agents:"`);
    this.#root = piece.continues ? null : root;
    const [first, ...others] = root.items;
    if (piece.continues && first) this.#continueList(first);
    const entries = piece.continues ? others : root.items;
    for (const entry of entries) {
      this.#offsets.set(nameOf(entry) ?? '', entry.key.range[0]);
      this.#noteEntries(entry, 0);
    }
    for (const [section, value] of this.#readMap(entries, [], this.#sections))
      if (!this.#sections.has(section)) this.#sections.set(section, value);
  }

  #continueList(entry: Entry): void {
    const section = nameOf(entry) ?? '';
    const list = this.#sections.get(section);
    if (!Array.isArray(list) || !isSeq(entry.value)) return;
    this.#noteEntries(entry, list.length);
    for (const item of entry.value.items) list.push(this.#read(item, [section, list.length]));
    if (list.length > MAX_AGENTS)
      throw new Refusal('invalid', this.withLine(`${section}: must have at most ${MAX_AGENTS} entries`));
  }

  #noteEntries(entry: Entry, firstIndex: number): void {
    for (const [at, item] of (isSeq(entry.value) ? entry.value.items : []).entries())
      this.#offsets.set(`${nameOf(entry)}[${firstIndex + at}]`, item.range[0]);
  }

  #resolve(node: Node): Node | undefined {
    return isAlias(node) ? this.#targets.get(node) : node;
  }

  /** The innermost key or item that the fault's field leads to. */
  #find(fault: string, from: Node, path: Path): Node | undefined {
    const node = this.#resolve(from);
    if (isSeq(node)) {
      const at = Number(/^\[(\d+)\]/.exec(fault.slice(z.core.toDotPath(path).length))?.[1]);
      const item = node.items[at];
      return item && (this.#find(fault, item, [...path, at]) ?? item);
    }
    if (!isMap(node)) return undefined;
    for (const entry of node.items) {
      const inner = [...path, nameOf(entry) ?? ''];
      const field = z.core.toDotPath(inner);
      if (fault.startsWith(field) && /^[.[:]/.test(fault.slice(field.length)))
        return this.#find(fault, entry.value, inner) ?? entry.key;
    }
    // Only one level of merges is searched, since nested ones could take exponential time.
    const merged = node.items.flatMap(mergedBy).map((source) => this.#resolve(source));
    const field = (entry: Entry): string => z.core.toDotPath([...path, nameOf(entry) ?? '']);
    const source = merged.find(
      (map) => isMap(map) && map.items.some((entry) => fault.startsWith(field(entry))),
    );
    return source && this.#find(fault, source, path);
  }

  #placeAt(offset: number): string {
    return `${this.name}:${this.#lines.linePos(offset).line}`;
  }

  #placeOf(node: Node): string {
    return this.#placeAt(node?.range[0] ?? 0);
  }

  #fault(node: Node, path: Path, reason: string): void {
    this.#faults.addLine(`${this.#placeOf(node)}: ${z.core.toDotPath(path).slice(0, 300)}: ${reason}`);
  }

  /** Adds up the size as JSON, so that a file whose aliases blow up is refused without expanding them. */
  #grow(node: Node, size: number): void {
    this.#size += size;
    if (this.#size > MAX_CONFIG_BYTES)
      throw new Refusal(
        'invalid',
        `${this.#placeOf(node)}: with its aliases and variables filled in, the file ${TOO_LARGE}`,
      );
  }

  #reach(node: Node, depth: number): void {
    this.#deepest = Math.max(this.#deepest, depth);
    if (depth > MAX_DEPTH)
      throw new Refusal('invalid', `${this.#placeOf(node)}: must be nested at most ${MAX_DEPTH} deep`);
  }

  #count(node: Node): void {
    if (isMap(node) || isSeq(node)) this.#containers++;
    const crowding = crowdingOf(++this.#values, this.#containers);
    if (crowding) throw new Refusal('invalid', `${this.#placeOf(node)}: the file ${crowding}`);
  }

  #read(node: Node, path: Path): unknown {
    this.#reach(node, path.length);
    this.#count(node);
    if (isAlias(node)) {
      const anchored = this.#anchors.get(node.source);
      if (!anchored)
        return this.#fault(node, path, 'this alias has no anchor before it; quote text that starts with *');
      this.#targets.set(node, anchored.node);
      this.#grow(node, anchored.size);
      this.#reach(node, path.length + anchored.levels);
      return anchored.value;
    }
    const [sizeBefore, deepestBefore] = [this.#size, this.#deepest];
    this.#deepest = path.length;
    const value = isMap(node)
      ? Object.fromEntries(this.#readMap(node.items, path))
      : isSeq(node)
        ? node.items.map((item, at) => this.#read(item, [...path, at]))
        : this.#readScalar(node, node?.value ?? null, path);
    // The last entry of a map or a list has counted a comma that JSON leaves out, which pays for one bracket.
    const isFilled = (isMap(node) || isSeq(node)) && node.items.length > 0;
    this.#grow(node, isFilled ? 2 : sizeOf(value));
    if (node?.anchor) {
      const levels = this.#deepest - path.length;
      this.#anchors.set(node.anchor, { node, value, size: this.#size - sizeBefore, levels });
    }
    this.#deepest = Math.max(this.#deepest, deepestBefore);
    return value;
  }

  /** Adds the map's own entries to `own`, and gives those with the ones that it merges. */
  #readMap(entries: Entry[], path: Path, own = new Map<string, unknown>()): Map<string, unknown> {
    const merged: [string, unknown][][] = [];
    for (const entry of entries) {
      const name = nameOf(entry);
      const sources = mergedBy(entry);
      if (sources.length > 0) {
        for (const source of sources) {
          const value = this.#read(source, path);
          if (isMap(this.#resolve(source))) merged.unshift(Object.entries(Object(value)));
          else if (this.#resolve(source) !== undefined) this.#fault(source, path, '<< must merge a map');
        }
      } else if (name === undefined || name === '__proto__') {
        this.#fault(entry.key, path, 'a name must be plain text, and not __proto__');
      } else {
        if (own.has(name)) this.#fault(entry.key, [...path, name], 'is given twice');
        this.#grow(entry.key, sizeOf(name));
        own.set(name, this.#read(entry.value, [...path, name]));
      }
    }
    return merged.length > 0 ? new Map([...merged.flat(), ...own]) : own;
  }

  #readScalar(node: Node, value: unknown, path: Path): unknown {
    // JSON would turn NaN or Infinity into null, which the server takes to mean the default.
    if (typeof value === 'number' && !Number.isFinite(value))
      this.#fault(node, path, 'must be a finite number');
    if (typeof value !== 'string') return value;
    let filledIn = 0;
    return value.replace(VARIABLE, (found, name?: string) => {
      if (found === '$${') return '${';
      const given = name && Object.hasOwn(this.#env, name) ? this.#env[name] : undefined;
      if (!name) this.#fault(node, path, 'a variable must look like ${NAME}; write $${ for a literal ${');
      // An empty variable is refused too, because that is how CI systems pass a missing secret.
      else if (!given)
        this.#fault(node, path, `the environment variable ${name} is ${given === '' ? 'empty' : 'not set'}`);
      // Text that is over the limit already gets no longer.
      if (filledIn > MAX_CONFIG_BYTES) return '';
      filledIn += given?.length ?? 0;
      return given ?? '';
    });
  }
}
