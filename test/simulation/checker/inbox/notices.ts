/** What a title says of Stillhere itself. An end has no topic. */
export function readNotice(title: string): { topic: string | undefined } | undefined {
  if (title === 'Stillhere cannot watch its agents') return { topic: 'watch' };
  if (/^(Stillhere was not watching for|The clock stepped back by) /.test(title)) return { topic: 'passing' };
  const [, name] = /^The channel (\S+) has been failing for /.exec(title) ?? [];
  if (name) return { topic: `channel ${name}` };
  const isEnd = /^(Stillhere is watching again|The channel \S+ (works again|was removed|has new settings))$/;
  return isEnd.test(title) ? { topic: undefined } : undefined;
}
