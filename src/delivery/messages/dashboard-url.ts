/** A page of the dashboard, such as `linkTo(base, 'default', 'episodes', id)`. */
export function linkTo(publicUrl: string, project: string, ...path: string[]): string {
  return [publicUrl, 'p', project, ...path.map(encodeURIComponent)].join('/');
}
