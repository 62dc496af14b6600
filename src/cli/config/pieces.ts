import { getHeapStatistics } from 'node:v8';
import { CST, Lexer } from 'yaml';

/** Part of a file, made into a document of its own. */
export interface Piece {
  /** It is undefined if parsing it could fill the heap. */
  text: string | undefined;
  /** Where it starts in the file, and what to add to an offset in its text to get the one in the file. */
  start: number;
  shift: number;
  /** Whether its first section goes on with the list that ended the piece before. */
  continues: boolean;
}

interface Token {
  type: ReturnType<typeof CST.tokenType>;
  source: string;
  offset: number;
  /** Only the first token of a line has one. */
  indent: number | undefined;
}

/** A section's list, with the text that ends a piece inside it and starts the next. */
interface List {
  /** That of its dashes, if it has those. */
  indent?: number;
  /** How many brackets are open between its entries. */
  depth: number;
  closing: string;
  opening: string;
}

/** The most that the parser was seen to need for a token, and for a character of a value. */
const TOKEN_BYTES = 1200;
const CHARACTER_BYTES = 120;
const PIECE_BYTES = 32 * 1024 * 1024;

const BLANK = new Set<Token['type']>(['space', 'newline', 'comment', 'directive-line', 'doc-start']);
const SCALARS = new Set<Token['type']>(['scalar', 'single-quoted-scalar', 'double-quoted-scalar']);

/** Leaves out the lexer's markers, which take no room in the text. */
function* tokensOf(text: string): Generator<Token> {
  let offset = 0;
  let indent: number | undefined = 0;
  let isScalar = false;
  for (const source of new Lexer().lex(text)) {
    const type: Token['type'] = isScalar ? 'scalar' : CST.tokenType(source);
    const isMarker: boolean =
      !isScalar && (type === 'scalar' || type === 'doc-mode' || type === 'flow-error-end');
    isScalar = isMarker && type === 'scalar';
    if (isMarker || source === '') continue;
    // The text of a block scalar includes its own indentation.
    yield { type, source, offset, indent: type === 'scalar' && /^\s/.test(source) ? undefined : indent };
    offset += source.length;
    if (source.endsWith('\n')) indent = 0;
    else indent = type === 'space' && indent === 0 ? source.length : undefined;
  }
}

/** Follows a file's tokens, to find the places between two entries of a section's list. */
class Outline {
  #first: Token | undefined;
  #previous: [Token?, Token?] = [];
  #depth = 0;
  #list: List | undefined;

  /** Gives the place, if there is one at this token. */
  take(token: Token): (List & { offset: number }) | undefined {
    const { type, offset, indent } = token;
    if (BLANK.has(type)) return undefined;
    this.#first ??= token;
    const opened = this.#listOpenedBy(token);
    this.#previous = [this.#previous[1], token];
    if (type === 'flow-seq-start' || type === 'flow-map-start') this.#depth++;
    if (type === 'flow-seq-end' || type === 'flow-map-end') this.#depth--;

    const list = this.#list;
    if (opened || !list || this.#depth < list.depth) this.#list = opened;
    else if (this.#depth > list.depth) return undefined;
    else if (list.indent === undefined) return type === 'comma' ? { ...list, offset: offset + 1 } : undefined;
    else if (type === 'seq-item-ind' && indent === list.indent) return { ...list, offset: offset - indent };
    else if (indent !== undefined && indent <= list.indent) this.#list = undefined;
    return undefined;
  }

  #listOpenedBy({ type, indent }: Token): List | undefined {
    const [name, colon] = this.#previous;
    if (!name || colon?.type !== 'map-value-ind' || !SCALARS.has(name.type)) return undefined;
    if (this.#first?.type === 'flow-map-start') {
      const opens = this.#depth === 1 && type === 'flow-seq-start';
      return opens ? { depth: 2, closing: ']}', opening: `{${name.source}: [` } : undefined;
    }
    if (this.#depth > 0 || name.indent === undefined || name.indent !== this.#first?.indent) return undefined;
    const heading = `${' '.repeat(name.indent)}${name.source}:`;
    if (type === 'flow-seq-start') return { depth: 1, closing: ']', opening: `${heading} [` };
    if (type !== 'seq-item-ind' || indent === undefined) return undefined;
    return { indent, depth: 0, closing: '', opening: `${heading}\n` };
  }
}

/** Cuts a file between the entries of its lists, because parsing takes a hundred times the text's size in memory. */
export function* piecesOf(text: string): Generator<Piece> {
  const maxBytes = getHeapStatistics().heap_size_limit / 2;
  const outline = new Outline();
  let [start, opening, bytes] = [0, '', 0];
  const pieceOf = (rest: string | undefined): Piece => ({
    text: rest === undefined ? undefined : opening + rest,
    start,
    shift: start - opening.length,
    continues: start > 0,
  });
  for (const token of tokensOf(text)) {
    bytes += TOKEN_BYTES + (SCALARS.has(token.type) ? CHARACTER_BYTES * token.source.length : 0);
    if (bytes > maxBytes) return yield { ...pieceOf(undefined), start: token.offset };
    const cut = outline.take(token);
    if (!cut || bytes < PIECE_BYTES) continue;
    yield pieceOf(text.slice(start, cut.offset) + cut.closing);
    [start, opening, bytes] = [cut.offset, cut.opening, 0];
  }
  yield pieceOf(text.slice(start));
}
