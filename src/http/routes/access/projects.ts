import { createProject, listProjects, NewProject, Project } from '../../../agents/projects.js';
import { PageQuery } from '../../../db/page.js';
import { Refusal } from '../../../support/errors.js';
import { type Api, audited, pageOf, type RouteContext } from '../../api.js';

export function projectRoutes(api: Api, { replica }: RouteContext): void {
  api.get(
    '/api/v1/projects',
    { schema: { summary: 'List projects', querystring: PageQuery, response: { 200: pageOf(Project) } } },
    ({ query }) => listProjects(replica.db, query),
  );

  api.post(
    '/api/v1/projects',
    { schema: { summary: 'Create a project', body: NewProject, response: { 201: Project } } },
    async (request, reply) => {
      const { id } = request.body;
      const created = await audited(replica, request, id, async (tx, record) => {
        const project = await createProject(tx, request.body);
        if (!project) throw new Refusal('conflict', `id: there is already a project "${id}"`);
        record('project.created', id, { name: project.name });
        return project;
      });
      return reply.code(201).send(created);
    },
  );
}
