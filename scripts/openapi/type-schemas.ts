import ts from "typescript";

export type Schema = Record<string, unknown>;

/** Turns TypeScript's types into JSON Schema. An object type with a name becomes a component. */
export class TypeSchemas {
  readonly components: Record<string, Schema> = {};
  readonly #named = new Map<string, ts.Type>();
  readonly #program: ts.Program;
  readonly #checker: ts.TypeChecker;

  constructor(files: string[]) {
    const options = { strict: true, module: ts.ModuleKind.NodeNext, target: ts.ScriptTarget.ES2023, types: [] };
    this.#program = ts.createProgram(files, options);
    this.#checker = this.#program.getTypeChecker();
  }

  exported(file: string, name: string): Schema {
    const module = this.#checker.getSymbolAtLocation(this.#program.getSourceFile(file) as ts.SourceFile) as ts.Symbol;
    const symbol = this.#checker.getExportsOfModule(module).find((candidate) => candidate.name === name);
    if (!symbol) throw new Error(`${file} exports no ${name}`);
    return this.#ofObject(this.#checker.getDeclaredTypeOfSymbol(symbol));
  }

  #of(type: ts.Type): Schema {
    const is = (flags: ts.TypeFlags): boolean => (type.flags & flags) !== 0;
    if (is(ts.TypeFlags.Any | ts.TypeFlags.Unknown)) return {};
    if (is(ts.TypeFlags.Null)) return { type: "null" };
    if (is(ts.TypeFlags.BooleanLike)) return { type: "boolean" };
    if (type.isStringLiteral() || type.isNumberLiteral()) return { const: type.value };
    if (is(ts.TypeFlags.StringLike)) return { type: "string" };
    if (is(ts.TypeFlags.NumberLike)) return { type: "number" };
    if (type.isUnion()) return this.#ofUnion(type.types.filter(({ flags }) => !(flags & ts.TypeFlags.Undefined)));
    if (this.#checker.isArrayType(type))
      return { type: "array", items: this.#of(type.getNumberIndexType() as ts.Type) };

    const name = type.aliasTypeArguments ? undefined : type.aliasSymbol?.name;
    if (!name || (this.#named.get(name) ?? type) !== type) return this.#ofObject(type);
    if (!this.#named.has(name)) {
      this.#named.set(name, type);
      this.components[name] = this.#ofObject(type);
    }
    return { $ref: `#/components/schemas/${name}` };
  }

  #ofUnion(members: ts.Type[]): Schema {
    const distinct = [
      ...new Map(members.map((member) => this.#of(member)).map((one) => [JSON.stringify(one), one])).values(),
    ];
    if (distinct.length === 1) return distinct[0] as Schema;
    return distinct.every((one) => "const" in one)
      ? { enum: distinct.map((one) => one.const).sort() }
      : { anyOf: distinct };
  }

  #ofObject(type: ts.Type): Schema {
    const values = type.getStringIndexType();
    if (values) return { type: "object", additionalProperties: this.#of(values) };
    const fields = type.getProperties().map((symbol) => {
      const own = this.#checker.getTypeOfSymbol(symbol);
      const description = ts.displayPartsToString(symbol.getDocumentationComment(this.#checker)) || undefined;
      const isOptional = (own.isUnion() ? own.types : [own]).some(
        ({ flags }) => flags & (ts.TypeFlags.Undefined | ts.TypeFlags.Unknown),
      );
      return { name: symbol.name, isOptional, schema: { ...this.#of(own), description } };
    });
    return {
      type: "object",
      properties: Object.fromEntries(fields.map(({ name, schema }) => [name, schema])),
      required: fields.flatMap(({ name, isOptional }) => (isOptional ? [] : name)),
    };
  }
}
