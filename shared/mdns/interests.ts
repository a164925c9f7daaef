import type { Question } from "./message.ts";
import { fold, inLocal, survivesEncoding } from "./names.ts";
import type { Instance } from "./sightings.ts";

export interface Wanted {
  /** Service types, such as `_ssh._tcp`. */
  types?: readonly string[];
  /** Host names to ask for, such as `raspberrypi.local`. */
  hosts?: readonly string[];
  /** Further hosts to follow once they are overheard. Gets a name in lower case, with `.local`. */
  matchHost?(name: string): boolean;
}

/** Which names a browser cares about, and how to ask for them. */
export class Interests {
  readonly standingQuestions: Question[];
  private readonly types: Map<string, string>;
  private readonly hosts: Set<string>;

  constructor(private readonly wanted: Wanted) {
    this.types = new Map(wanted.types?.map((type) => [fold(inLocal(type)), type]));
    this.hosts = new Set(wanted.hosts?.map((host) => fold(inLocal(host))));
    this.standingQuestions = [
      ...[...this.types.keys()].map((name) => ({ name, type: "PTR" })),
      ...[...this.hosts].map((name) => ({ name, type: "A" })),
    ];
  }

  /** Null unless the name is that of an instance of a wanted type. */
  instance(name: string): Instance | null {
    const folded = fold(name);
    for (const [typeName, type] of this.types) {
      if (folded.endsWith(`.${typeName}`))
        return { name, label: name.slice(0, -typeName.length - 1), type, typeName };
    }
    return null;
  }

  watchesHost(name: string): boolean {
    const folded = fold(name);
    return this.hosts.has(folded) || (this.wanted.matchHost?.(folded) ?? false);
  }

  /**
   * A name that we cannot encode, such as an instance with a dot in it, is reached by asking for its type:
   * the answer brings the other records with it (RFC 6763 §12.1).
   */
  askable(question: Question): Question[] {
    const instance = this.instance(question.name);
    if (instance)
      return [survivesEncoding(instance.label) ? question : { name: instance.typeName, type: "PTR" }];
    return question.name.split(".").every(survivesEncoding) ? [question] : [];
  }
}
