import { exitCodes } from "../../terminal/exit-codes.ts";

/** Each script asks `drover` for its candidates, so a saved script does not go out of date. */
const scripts = {
  bash: `_drover() {
  local IFS=$'\\n'
  COMPREPLY=($(drover __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _drover drover
`,
  zsh: `#compdef drover
_drover() {
  local -a found
  found=(\${(f)"$(drover __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -- $found; else _files; fi
}
if [[ $funcstack[1] == _drover ]]; then _drover "$@"; else compdef _drover drover; fi
`,
  fish: `function __drover_complete
    set -l partial (commandline -ct)
    set -l found (drover __complete -- (commandline -opc)[2..] "$partial" 2>/dev/null)
    if set -q found[1]
        printf '%s\\n' $found
    else
        __fish_complete_path "$partial"
    end
end
complete -c drover -f -a '(__drover_complete)'
`,
};

export async function run(_: unknown, shell: keyof typeof scripts): Promise<number> {
  process.stdout.write(scripts[shell]);
  return exitCodes.done;
}
