import { z } from 'zod';
import { line } from '../support/fields.js';

export const MAX_KEYWORD_LENGTH = 200;
const MAX_KEYWORDS = 20;

/** In the order in which they count. */
export const KEYWORD_KINDS = ['failure', 'success', 'start'] as const;
export type KeywordKind = (typeof KEYWORD_KINDS)[number];

const Keyword = line(MAX_KEYWORD_LENGTH).regex(/\S/, 'must not be empty');

const KeywordList = z.union(
  [
    Keyword.transform((keyword) => [keyword]),
    z.array(Keyword).max(MAX_KEYWORDS, `must have at most ${MAX_KEYWORDS} keywords`),
  ],
  'must be text, or a list of texts',
);

const Otherwise = z.enum(['success', 'failure', 'log'], 'must be success, failure or log');

/** As they are stored, and as answers show them. */
export const ShownKeywords = z.object({
  failure: z.array(z.string()),
  success: z.array(z.string()),
  start: z.array(z.string()),
  otherwise: Otherwise,
});
export type Keywords = z.output<typeof ShownKeywords>;

export const Keywords = z
  .strictObject({
    failure: KeywordList.optional(),
    success: KeywordList.optional(),
    start: KeywordList.optional(),
    otherwise: Otherwise.optional().describe(
      'What a success that has none of them is. By default a log if there are success keywords, and else a success.',
    ),
  })
  .transform(({ failure = [], success = [], start = [], otherwise }, context): Keywords => {
    const keywords = { failure, success, start, otherwise: otherwise ?? otherwiseFor(success) };
    if (success.length === 0 && keywords.otherwise !== 'success') {
      const message = 'needs a success keyword, or no ping could ever succeed';
      context.addIssue({ code: 'custom', path: ['otherwise'], message });
    }
    return keywords;
  });

function otherwiseFor(success: string[]): Keywords['otherwise'] {
  return success.length > 0 ? 'log' : 'success';
}
