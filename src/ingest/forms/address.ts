import { unescape } from 'node:querystring';
import { remember } from '../../support/collections.js';

// Scripts build their URLs by joining strings, so a ping's address is read as its writer meant it.

const OUR_NAMES = '(?=(?:id|create|name|label|rid|status|msg|ping)=)';
/** A script may add its own query to a URL that has one, or with `&` to a URL that has none. */
const QUERY_START = new RegExp(String.raw`\?|&${OUR_NAMES}`);
const BETWEEN_PARAMETERS = new RegExp(String.raw`&(?:amp;)?|\?${OUR_NAMES}`);

/**
 * A script may add its signal to a URL that has a query. For each kind of parameter, this splits that off from the
 * value. It takes only what the value could not well have ended with.
 */
const APPENDED = [
  /^((?:create|status|ping|bare)=[^/]*)(\/.*)$/,
  /^(rid=[\da-f-]{36})(\/.*)$/i,
  /^(?!name=|label=|msg=)(.*?[^/])(\/+(?:fail|start)\/*)$/i,
];

/** The longest text of a sender's that is repeated back. Anything longer could be a token. */
const MAX_QUOTED = 20;

export function quoted(text: string, otherwise: string): string {
  return text.length <= MAX_QUOTED && /^[ -~]+$/.test(text) ? JSON.stringify(text) : otherwise;
}

export interface Address {
  /** Decoded, and without the empty ones that doubled slashes and stray line ends make. */
  segments: string[];
  parameters: Map<string, string[]>;
}

export function unescapeForm(text: string): string {
  return unescape(text.replaceAll('+', ' '));
}

function segmentsOf(path: string): string[] {
  return path
    .split('/')
    .map((segment) => (segment.includes('%') ? unescape(segment).trim() : segment))
    .filter((segment) => segment !== '' && segment !== '.');
}

/** Reads any text without failing. */
export function addressOf(url: string): Address {
  const at = url.search(QUERY_START);
  const parameters = new Map<string, string[]>();
  if (at === -1) return { segments: segmentsOf(url), parameters };
  const segments = segmentsOf(url.slice(0, at));
  for (const text of url.slice(at + 1).split(BETWEEN_PARAMETERS)) {
    const [, pair = text, appended = ''] = APPENDED.map((form) => form.exec(text)).find(Boolean) ?? [];
    segments.push(...segmentsOf(appended));
    const [name = '', ...rest] = pair.split('=').map(unescapeForm);
    if (name.trim() === '') continue;
    remember(parameters, name.trim(), () => []).push(rest.join('=').trim());
  }
  return { segments, parameters };
}
