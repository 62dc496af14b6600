import type { ReactNode } from 'react';
import type { Role } from '#api';
import { SelectField } from '../../ui/fields.js';

export const ROLES: Record<Role, string> = { viewer: 'Viewer', operator: 'Operator', admin: 'Admin' };

export function RoleField({ initial }: { initial: Role }): ReactNode {
  return (
    <SelectField
      label="Role"
      name="role"
      options={ROLES}
      defaultValue={initial}
      hint="A viewer reads. An operator also acknowledges. An admin changes anything in the project."
    />
  );
}
