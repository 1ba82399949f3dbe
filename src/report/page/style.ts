export const STYLE = `
:root { --text: #1c2228; --faint: #525c66; --rule: #dde2e6; --link: #005a8f; --page: #fff; --panel: #f5f7f9; --warning: #fff4e0; --better: #e8f3fa; --worse: #fdeee4; --wrong: #a63a00 }
@media screen and (prefers-color-scheme: dark) {
  :root { --text: #e2e6ea; --faint: #a3adb7; --rule: #343a40; --link: #7cc4f0; --page: #141414; --panel: #20252a; --warning: #41331a; --better: #17303f; --worse: #422518; --wrong: #ffa573 }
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
.figures { display: flex; flex-wrap: wrap; gap: 1.2rem; margin: 1rem 0 }
figure { margin: 0; min-width: min(100%, 28rem); max-width: 100% } figure > div { overflow-x: auto }
figure svg { min-width: 100%; height: auto; display: block }
figcaption:not(:has([href])) { display: none }
.scroll { overflow-x: auto; margin: .6rem 0 }
table { border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .9rem .25rem 0; text-align: left; vertical-align: top; border-bottom: 1px solid var(--rule) }
th { vertical-align: bottom; position: sticky; top: 0; background: var(--page); box-shadow: 0 1px var(--rule) }
header th { background: var(--panel) }
.wrapped td { max-width: 16rem } #predictions td { white-space: nowrap } #provenance td + td { overflow-wrap: anywhere }
.text { white-space: pre-wrap; min-width: 4rem; max-width: 22rem; overflow-wrap: anywhere }
.text small { display: block; width: max-content; max-width: 14rem; color: var(--faint) } .text .aside { font-size: inherit } .fault { color: var(--wrong) }
pre { max-height: 32rem; overflow-y: auto; font-size: .8rem; background: var(--panel); padding: .8rem; white-space: pre-wrap; overflow-wrap: anywhere }
.said { font: .8rem/1.4 ui-monospace, monospace; white-space: pre-wrap; overflow-wrap: anywhere; background: var(--panel); padding: .4rem .6rem; margin: .3rem 0 }
.said small { display: block; color: var(--faint); font-family: system-ui, sans-serif } .said.reply { background: var(--better) }
summary { cursor: pointer; padding: .3rem 0 }
details .scroll { max-height: 32rem }
.progress { margin: .8rem 0 1.5rem } .progress > details > summary { font-weight: bold } .progress details details { margin-left: .9rem } .progress .scroll { max-height: 32rem }
.samples { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 26rem), 1fr)); gap: 1rem 1.2rem; margin-bottom: 1rem }
#fault { position: fixed; inset: auto 0 0; max-width: none; margin: 0; text-align: center }
@media (max-width: 48rem) { header table { font-size: .72rem } header td, header th { padding-right: .45rem } header td span { display: block } }
fieldset { border: 0; padding: 0; display: flex; flex-wrap: wrap; gap: 0 1.2rem }
#predictions:has([value=fixed]:checked) tbody tr:not(.fixed),
#predictions:has([value=broke]:checked) tbody tr:not(.broke),
#predictions:has([value=missed]:checked) tbody tr:not(.missed) { display: none }
tr.fixed { background: var(--better) } tr.broke { background: var(--worse) }
@media screen and (max-width: 44rem) {
  .wide, .wide tbody { display: block } .wide thead, .wide td:empty { display: none }
  .wide tr { display: flex; flex-wrap: wrap; gap: .15rem .9rem; padding: .4rem .2rem; border-bottom: 1px solid var(--rule) }
  .wide td { border: 0; padding: 0; align-content: end; overflow-wrap: anywhere } .wide .text { min-width: 0 }
  .wide td::before { content: attr(data-label); display: block; color: var(--faint); font-size: .72rem }
  header .wide tr { gap: 0 .5rem; padding-inline: 0 } header .wide td { align-content: start }
  header .wide td:first-child { flex-basis: 100%; font-weight: bold } header .wide td:first-child::before { content: none }
  section:not(#predictions) details .scroll { max-height: none }
}
@media print {
  nav, figcaption, fieldset { display: none }
  section:not(#predictions, #episodes) details::details-content { content-visibility: visible }
  .scroll, details .scroll, .progress .scroll, pre { max-height: none; overflow: visible }
  table { font-size: .7rem } th { position: static } th, td { padding-right: .5rem }
  figure { min-width: 0; zoom: .95 } figure svg { max-width: 100% } .figures { gap: .5rem }
  figure, tr { break-inside: avoid } h2, h3, summary { break-after: avoid }
}
`;
