import { createProject, listProjects, NewProject, Project } from '../../../agents/projects.js';
import { PageQuery } from '../../../db/page.js';
import { Refusal } from '../../../support/errors.js';
import type { Uses } from '../../api.js';
import { type Api, pageOf } from '../../api.js';

export function projectRoutes(api: Api, { db, audited }: Uses<'db' | 'audited'>): void {
  api.get(
    '/api/v1/projects',
    { schema: { summary: 'List projects', querystring: PageQuery, response: { 200: pageOf(Project) } } },
    ({ query }) => listProjects(db, query),
  );

  api.post(
    '/api/v1/projects',
    { schema: { summary: 'Create a project', body: NewProject, response: { 201: Project } } },
    async (request, reply) => {
      const { id } = request.body;
      const created = await audited(request, id, async (tx) => {
        const project = await createProject(tx, request.body);
        if (!project) throw new Refusal('conflict', `id: there is already a project "${id}"`);
        tx.record('project.created', id, { name: project.name });
        return project;
      });
      return reply.code(201).send(created);
    },
  );
}
