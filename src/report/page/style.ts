export const STYLE = `
:root { --text: #1c2228; --faint: #525c66; --rule: #dde2e6; --link: #005a8f; --page: #fff; --panel: #f5f7f9; --warning: #fff4e0; --better: #e8f3fa; --worse: #fdeee4 }
@media screen and (prefers-color-scheme: dark) {
  :root { --text: #e2e6ea; --faint: #a3adb7; --rule: #343a40; --link: #7cc4f0; --page: #141414; --panel: #20252a; --warning: #41331a; --better: #17303f; --worse: #422518 }
  .figures svg { filter: invert(.92) hue-rotate(180deg) }
}
:root { color-scheme: light dark; background: var(--page); font: 16px/1.5 system-ui, "Helvetica Neue", Arial, sans-serif; color: var(--text) }
body { margin: 0 auto; padding: 1rem 1rem 4rem; max-width: 60rem; overflow-wrap: break-word }
h1 { font-size: clamp(1.25rem, 4vw, 1.7rem); line-height: 1.25; margin: .3rem 0 .8rem }
h2 { font-size: 1.2rem; margin: 2.5rem 0 .4rem; padding-top: .8rem; border-top: 1px solid var(--rule) }
h3 { font-size: 1rem; margin: 1.4rem 0 .3rem }
p, li { max-width: 50rem } ul { padding-left: 1.2rem } a { color: var(--link) }
header { padding: .8rem 1rem; border-left: 5px solid #8a949e; background: var(--panel) }
header.gain { border-color: #0072b2 } header.loss { border-color: #d55e00 }
header > p { margin: .45rem 0 } .aside { color: var(--faint); margin: .3rem 0; font-size: .9rem } .links a { margin-right: 1rem }
@media (max-width: 30rem) { body { padding: .5rem .6rem 3rem } header { padding: .4rem .7rem; font-size: .92rem; line-height: 1.4 } }
nav { display: flex; flex-wrap: wrap; gap: .2rem 1rem; margin-top: 1rem }
.warning { background: var(--warning); padding: .5rem .8rem }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 26rem), 1fr)); gap: 1.2rem; margin: 1rem 0 }
.figures svg { max-width: 100%; height: auto; display: block }
.scroll { overflow-x: auto; margin: .6rem 0 }
table { border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .9rem .25rem 0; text-align: left; vertical-align: top; border-bottom: 1px solid var(--rule); white-space: nowrap }
th { vertical-align: bottom; white-space: normal }
.wrapped td { white-space: normal; max-width: 16rem }
td.text { white-space: pre-wrap; min-width: 7rem; max-width: 20rem; overflow-wrap: anywhere }
pre { max-height: 32rem; overflow-y: auto; font-size: .8rem; background: var(--panel); padding: .8rem; white-space: pre-wrap; overflow-wrap: anywhere }
.said { font: .8rem/1.4 ui-monospace, monospace; white-space: pre-wrap; overflow-wrap: anywhere; background: var(--panel); padding: .4rem .6rem; margin: .3rem 0 }
.said small { display: block; color: var(--faint); font-family: system-ui, sans-serif } .said.reply { background: var(--better) }
summary { cursor: pointer; padding: .3rem 0 }
details .scroll { max-height: 32rem }
.progress { margin: .8rem 0 1.5rem } .progress > details > summary { font-weight: bold } .progress details details { margin-left: .9rem } .progress .scroll { max-height: 32rem }
.samples { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 26rem), 1fr)); gap: 1rem 1.2rem; margin-bottom: 1rem }
#fault { position: fixed; inset: auto 0 0; max-width: none; margin: 0; text-align: center }
@media (max-width: 48rem) { header table { font-size: .72rem } header td, header th { padding-right: .45rem } header td:first-child { white-space: normal } header td span { display: block } }
fieldset { border: 0; padding: 0; display: flex; flex-wrap: wrap; gap: 0 1.2rem }
#predictions:has([value=fixed]:checked) tbody tr:not(.fixed),
#predictions:has([value=broke]:checked) tbody tr:not(.broke) { display: none }
tr.fixed { background: var(--better) } tr.broke { background: var(--worse) }
`;
