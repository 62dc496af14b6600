import type { Words } from '../../messages/message.js';

export const LINK_TEXT = 'Open in Stillhere';
const MAX_LINES = 30;
const LONGEST_LINE = 4000;

/** Takes out the middle, since the end of "… is down" is what matters. The length is in UTF-16 units. */
export function clip(text: string, maxLength: number): string {
  if (text.length <= maxLength) return text;
  const tailLength = Math.floor(maxLength / 3);
  const head = text.slice(0, maxLength - tailLength - 1);
  const tail = text.slice(text.length - tailLength);
  return `${head}…${tail}`.replaceAll(/\p{Surrogate}/gu, '');
}

/** Shortens the longest lines until the rendered text is within the limit, so that the short ones survive. */
export function fit(
  { title, lines }: Words,
  limit: number,
  render: (words: Words) => string,
  sizeOf: (text: string) => number = (text) => text.length,
): string {
  for (let length = LONGEST_LINE; ; length = Math.floor(length * 0.9)) {
    const text = render({
      title: clip(title, length),
      lines: lines.slice(0, MAX_LINES).map((line) => clip(line, length)),
    });
    if (sizeOf(text) <= limit || length === 1) return text;
  }
}

/** Slack and Telegram both know these three entities, and Slack knows no other. */
export function escapeAngles(text: string): string {
  return text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
}

/** Breaks up a sequence that a service would act on, without changing how it looks. */
export const ZERO_WIDTH_SPACE = '\u200b';

export function byteSize(text: string): number {
  return Buffer.byteLength(text);
}
