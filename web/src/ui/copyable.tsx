import { Check, Copy } from 'lucide-react';
import { type ReactNode, useState } from 'react';
import { Button } from './button.js';

export function Copyable({ text, children }: { text: string; children?: ReactNode }): ReactNode {
  const [copied, setCopied] = useState(false);
  return (
    <div className="field">
      {children && <p>{children}</p>}
      <div className="copyable">
        <code>{text}</code>
        {/* Browsers offer the clipboard only over HTTPS and on localhost. A click on the text selects it all. */}
        {isSecureContext && (
          <Button
            variant="quiet"
            icon={copied ? Check : Copy}
            label={copied ? 'Copied' : 'Copy'}
            onClick={() => void navigator.clipboard.writeText(text).then(() => setCopied(true))}
            onBlur={() => setCopied(false)}
          />
        )}
      </div>
    </div>
  );
}
