import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { printable } from "../../core/util/text.ts";
import { call } from "../api/client.ts";
import { Card } from "../common/components.tsx";

type Subject = { device: string; workload: string };

const keptCharacters = 200_000;
const firstAnswerMs = 20_000;

/** Streams logs, and returns the reason why the stream ended. Hiding the tab closes the stream. */
async function follow(subject: Subject, signal: AbortSignal, add: (text: string) => void): Promise<string> {
  const request = { ...subject, id: crypto.randomUUID(), tail: 200, follow: true, after: 0 };
  const [decoder, began] = [new TextDecoder(), performance.now()];
  try {
    while (!signal.aborted && !document.hidden) {
      const { chunks, offline } = await call("query/logs", request);
      if (offline) return "The device is offline.";
      for (const { seq, data, end } of chunks) {
        add(
          decoder.decode(
            Uint8Array.from(atob(data), (byte) => byte.charCodeAt(0)),
            { stream: true },
          ),
        );
        request.after = seq;
        if (end) return end.error ?? "The container has exited.";
      }
      if (request.after === 0 && performance.now() - began > firstAnswerMs) return "The device is not responding.";
      await new Promise((resolve) => setTimeout(resolve, chunks.length > 0 ? 200 : 1000));
    }
    return "No longer following.";
  } finally {
    call("query/logs", { ...request, close: true }).catch(() => {});
  }
}

const asText = (text: string): string => text.replace(/\r\n/g, "\n").replace(/[^\t\n]+/g, printable);

export function Logs(subject: Subject): JSX.Element {
  const [isFollowing, setFollowing] = useState(false);
  const [text, setText] = useState("");
  const [ending, setEnding] = useState("Logs are streamed from the device only while you follow them.");
  const pane = useRef<HTMLElement>(null);
  const isAtEnd = useRef(true);

  useEffect(() => {
    if (!isFollowing) return undefined;
    const stop = new AbortController();
    setText("");
    void follow(
      subject,
      stop.signal,
      (more) => stop.signal.aborted || setText((old) => (old + asText(more)).slice(-keptCharacters)),
    )
      .catch(({ message }) => message)
      .then((why) => {
        setEnding(why);
        if (!stop.signal.aborted) setFollowing(false);
      });
    return () => stop.abort();
  }, [isFollowing]);
  useLayoutEffect(() => {
    if (isAtEnd.current) pane.current?.scrollTo(0, pane.current.scrollHeight);
  }, [text]);

  const toggle = (
    <button type="button" onClick={() => setFollowing(!isFollowing)}>
      {isFollowing ? "Stop following" : "Follow logs"}
    </button>
  );
  const noteScroll = ({
    currentTarget: { scrollTop, clientHeight, scrollHeight },
  }: {
    currentTarget: HTMLElement;
  }): void => {
    isAtEnd.current = scrollTop + clientHeight >= scrollHeight - 20;
  };
  return (
    <Card title={`Logs of ${subject.workload}`} aside={toggle}>
      {text && (
        <samp
          ref={pane}
          class="output"
          role="log"
          aria-label="Output"
          aria-live="off"
          // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
          tabIndex={0}
          onScroll={noteScroll}
        >
          {text}
        </samp>
      )}
      <p class="quiet" role="status">
        {isFollowing ? (text ? "Following." : "Following; no output yet.") : ending}
      </p>
    </Card>
  );
}
