import { z } from 'zod';

/** One line of users' text. Neither database can store a NUL or half a surrogate pair unchanged. */
export function line(maxLength: number): z.ZodString {
  return z
    .string()
    .max(maxLength, { error: `must be at most ${maxLength} characters`, abort: true })
    .refine((text) => !/\p{Cc}/u.test(text), 'must not contain NUL or other control characters')
    .refine((text) => text.isWellFormed(), 'must be valid Unicode');
}

export const Name = line(200).min(1, 'must not be empty');

export const Timestamp = z.string().meta({ format: 'date-time' });

export const HttpUrl = line(4096).refine(
  (text) => /^https?:\/\//i.test(text) && URL.canParse(text),
  'must be an http:// or https:// URL',
);

/** A value that may have several forms is faulted as the form that it has, and not as fitting none. */
export function plainIssues(issues: z.core.$ZodIssue[]): z.core.$ZodIssue[] {
  return issues.flatMap((issue) => {
    if (issue.code !== 'invalid_union') return [issue];
    const ofItsType = issue.errors.filter(
      (form) => !form.some(({ code, path }) => code === 'invalid_type' && path.length === 0),
    );
    const [form] = ofItsType;
    if (!form || ofItsType.length > 1) return [issue];
    return plainIssues(form).map((inner) =>
      Object.assign({}, inner, { path: [...issue.path, ...inner.path] }),
    );
  });
}

/** Names each bad field, as in `labels.zone: must be at most 256 characters`. */
export function describeIssues(error: z.ZodError, root: string): string {
  return plainIssues(error.issues)
    .slice(0, 5)
    .map((issue) => {
      const field = z.core.toDotPath(issue.path) || root;
      const reason = issue.code === 'invalid_key' ? `this name ${issue.issues[0]?.message}` : issue.message;
      return `${field.slice(0, 100)}: ${reason.slice(0, 300)}`;
    })
    .join('; ');
}
