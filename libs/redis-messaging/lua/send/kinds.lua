-- The module of each kind of operation. Only those that a batch uses are loaded.
return function(kind)
  if kind == 'add' then return require('send.add') end
  if kind == 'signal' then return require('send.signal') end
  if kind == 'submit' then return require('send.submit') end
  if kind == 'request' then return require('send.request') end
  if kind == 'push' then return require('send.push') end
  if kind == 'schedule' then return require('send.schedule') end
  if kind == 'debounce' then return require('send.debounce') end
  if kind == 'repeat' then return require('send.repeat') end
end
