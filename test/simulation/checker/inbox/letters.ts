/** A request to people, whichever service it is for. */
export interface Letter {
  /** Empty for a mail that is in no conversation. */
  threadKey: string;
  /** PagerDuty's resolve has none. */
  title?: string;
  lines: string[];
  link: string;
  severity: string;
}

export function fromPagerDuty(body: string): Letter {
  const { dedup_key: threadKey, payload, client_url: link } = JSON.parse(body);
  return {
    threadKey,
    title: payload?.summary,
    lines: payload?.custom_details.details.split('\n') ?? [],
    link,
    severity: payload?.severity,
  };
}

/** A mail shows its severity only in the id of its conversation. */
export function fromMail(body: string): Letter {
  const { references: threadKey = '', text }: { references?: string; text: string } = JSON.parse(body);
  const [title, ...lines] = text.split('\n').filter(Boolean);
  const severity = threadKey === '' || threadKey.includes('_warning') ? 'warning' : 'critical';
  return { threadKey, title, link: lines.pop() ?? '', lines, severity };
}
