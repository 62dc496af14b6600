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
  type YAMLError,
} from 'yaml';
import { z } from 'zod';
import { listFaults, MAX_CONFIG_BYTES, TOO_LARGE } from '../../config/limits.js';
import { Refusal } from '../../support/errors.js';
import type { Environment } from '../settings.js';

type Node = ParsedNode | null;
type Entry = Pair<ParsedNode, Node>;
type Path = (string | number)[];

const MAX_DEPTH = 32;
const VARIABLE = /\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?/g;

export function escapeVariables(text: string): string {
  return text.replaceAll('${', () => '$${');
}

/** An anchor's value, and the bytes that each alias of it adds. */
interface Anchored {
  node: Node;
  value: unknown;
  size: number;
}

function nameOf({ key }: Entry): string | undefined {
  return isScalar(key) ? key.source : undefined;
}

/** The aliases that `<<: *defaults` or `<<: [*a, *b]` merges. */
function mergedBy(entry: Entry): Alias.Parsed[] {
  const sources = isSeq(entry.value) ? entry.value.items : [entry.value];
  return nameOf(entry) === '<<' && sources.every((source) => isAlias(source)) ? sources : [];
}

function describeSyntaxError({ code, message }: YAMLError, lineText: string): string {
  if (code === 'MULTIPLE_DOCS') return 'must be one YAML document, and a second starts here';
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
  readonly content: Record<string, unknown>;
  readonly #name: string;
  readonly #env: Environment;
  readonly #lines = new LineCounter();
  readonly #root: Node;
  readonly #anchors = new Map<string, Anchored>();
  readonly #targets = new Map<Alias, Node>();
  readonly #faults: string[] = [];
  #size = 0;

  constructor(name: string, text: string, env: Environment) {
    this.#name = name;
    this.#env = env;
    const { contents, errors, warnings } = parseDocument(text, {
      lineCounter: this.#lines,
      schema: 'core',
      resolveKnownTags: false,
      uniqueKeys: false,
      prettyErrors: false,
    });
    this.#root = contents;
    const firstOfLine = new Map(
      [...errors, ...warnings].toReversed().map((error) => [this.#lines.linePos(error.pos[0]).line, error]),
    );
    for (const [line, error] of [...firstOfLine].toReversed()) {
      const lineText = text.slice(this.#lines.lineStarts[line - 1], this.#lines.lineStarts[line]);
      this.#faults.push(`${name}:${line}: ${describeSyntaxError(error, lineText.slice(0, 1000))}`);
    }
    this.#throwIfFaulty();
    if (!isMap(contents)) throw new Refusal('invalid', `${name}: must have sections, such as "agents:"`);
    const sections = Object.entries(Object(this.#read(contents, [])));
    this.#throwIfFaulty();
    this.content = Object.fromEntries(sections.filter(([section]) => !section.startsWith('x-')));
  }

  /** Puts the file and line before each fault that the server found, such as `agents[2].timeout: reason`. */
  withLines(error: unknown): unknown {
    if (!(error instanceof Refusal) || error.kind !== 'invalid') return error;
    const located = error.message.split('\n').map((fault) => {
      const node = this.#find(fault, this.#root, []);
      return node ? `${this.#placeOf(node)}: ${fault}` : fault;
    });
    return new Refusal('invalid', located.join('\n'));
  }

  /** The innermost key or item that the fault's field leads to. */
  #find(fault: string, from: Node, path: Path): Node | undefined {
    const node = isAlias(from) ? this.#targets.get(from) : from;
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
    const merged = node.items.flatMap(mergedBy).map((alias) => this.#targets.get(alias));
    const field = (entry: Entry): string => z.core.toDotPath([...path, nameOf(entry) ?? '']);
    const source = merged.find(
      (map) => isMap(map) && map.items.some((entry) => fault.startsWith(field(entry))),
    );
    return source && this.#find(fault, source, path);
  }

  #placeOf(node: Node): string {
    return `${this.#name}:${this.#lines.linePos(node?.range[0] ?? 0).line}`;
  }

  #fault(node: Node, path: Path, reason: string): void {
    this.#faults.push(`${this.#placeOf(node)}: ${z.core.toDotPath(path).slice(0, 300)}: ${reason}`);
  }

  #throwIfFaulty(): void {
    if (this.#faults.length > 0) throw new Refusal('invalid', listFaults(this.#faults));
  }

  /** Estimates the size as JSON, so that a file whose aliases blow up is refused without expanding them. */
  #grow(node: Node, size: number): void {
    this.#size += size;
    if (this.#size > MAX_CONFIG_BYTES)
      throw new Refusal(
        'invalid',
        `${this.#placeOf(node)}: with its aliases and variables filled in, the file ${TOO_LARGE}`,
      );
  }

  #read(node: Node, path: Path): unknown {
    if (path.length > MAX_DEPTH)
      throw new Refusal('invalid', `${this.#placeOf(node)}: must be nested at most ${MAX_DEPTH} deep`);
    if (isAlias(node)) {
      const anchored = this.#anchors.get(node.source);
      if (!anchored)
        return this.#fault(node, path, 'this alias has no anchor before it; quote text that starts with *');
      this.#targets.set(node, anchored.node);
      this.#grow(node, anchored.size);
      return anchored.value;
    }
    const sizeBefore = this.#size;
    this.#grow(node, 3);
    const value = isMap(node)
      ? this.#readMap(node.items, path)
      : isSeq(node)
        ? node.items.map((item, at) => this.#read(item, [...path, at]))
        : this.#readScalar(node, node?.value ?? null, path);
    if (node?.anchor) this.#anchors.set(node.anchor, { node, value, size: this.#size - sizeBefore });
    return value;
  }

  #readMap(entries: Entry[], path: Path): object {
    const own = new Map<string, unknown>();
    const merged: [string, unknown][][] = [];
    for (const entry of entries) {
      const name = nameOf(entry);
      const sources = mergedBy(entry);
      if (sources.length > 0) {
        for (const source of sources) {
          const value = this.#read(source, path);
          if (isMap(this.#targets.get(source))) merged.unshift(Object.entries(Object(value)));
          else if (this.#targets.has(source)) this.#fault(source, path, '<< must merge a map');
        }
      } else if (name === undefined || name === '__proto__') {
        this.#fault(entry.key, path, 'a name must be plain text, and not __proto__');
      } else {
        if (own.has(name)) this.#fault(entry.key, [...path, name], 'is given twice');
        this.#grow(entry.key, name.length + 3);
        own.set(name, this.#read(entry.value, [...path, name]));
      }
    }
    return Object.fromEntries([...merged.flat(), ...own]);
  }

  #readScalar(node: Node, value: unknown, path: Path): unknown {
    // JSON would turn NaN or Infinity into null, which the server takes to mean the default.
    if (typeof value === 'number' && !Number.isFinite(value))
      this.#fault(node, path, 'must be a finite number');
    if (typeof value !== 'string') return value;
    this.#grow(node, value.length);
    return value.replace(VARIABLE, (found, name?: string) => {
      if (found === '$${') return '${';
      const given = name && Object.hasOwn(this.#env, name) ? this.#env[name] : undefined;
      if (!name) this.#fault(node, path, 'a variable must look like ${NAME}; write $${ for a literal ${');
      // An empty variable is refused too, because that is how CI systems pass a missing secret.
      else if (!given)
        this.#fault(node, path, `the environment variable ${name} is ${given === '' ? 'empty' : 'not set'}`);
      this.#grow(node, given?.length ?? 0);
      return given ?? '';
    });
  }
}
