-- Each call of a function is atomic, and uses one key, so it works on a cluster too.
-- All have the same first two arguments. Their own begin at ARGV[3].
local stream, group, existing = KEYS[1], ARGV[1], ARGV[2] == '1'
local call = redis.call

-- While a group is being removed, it has a twin whose name starts like this. No group from a config has a control character.
local closing = '\tclosing '

local function named(list)
  local fields = {}
  for i = 1, #list, 2 do fields[list[i]] = list[i + 1] end
  return fields
end

local function groups()
  local all = {}
  if call('EXISTS', stream) == 1 then
    for _, list in ipairs(call('XINFO', 'GROUPS', stream)) do
      local g = named(list)
      all[g.name] = g
    end
  end
  return all
end

local function evicts()
  local memory = call('INFO', 'memory')
  return memory:find('\nmaxmemory_policy:allkeys', 1, true) and not memory:find('\nmaxmemory:0\r', 1, true)
end

-- trim deletes the entries that every group has acked. Someone else's stream may have readers without a group.
local function trim(all)
  if existing then return end
  local low, lowTime, lowNumber
  for name, g in pairs(all) do
    local id = g.pending > 0 and call('XPENDING', stream, name)[2] or g['last-delivered-id']
    local text, number = id:match('(%d+)-(%d+)')
    local time = tonumber(text)
    number = tonumber(number) + (g.pending > 0 and 0 or 1)
    if not low or time < lowTime or time == lowTime and number < lowNumber then
      low, lowTime, lowNumber = text, time, number
    end
  end
  if low then call('XTRIM', stream, 'MINID', low .. '-' .. lowNumber) else call('DEL', stream) end
end

-- send takes the seconds to keep entries, or 0, and then three values for each entry. It returns 0 if no group would get them.
local function send()
  if evicts() then return redis.error_reply('EVICTS streams') end
  local all, routed = groups(), false
  for name in pairs(all) do
    routed = routed or not all[closing .. name] and name:sub(1, #closing) ~= closing
  end
  if not routed then return 0 end
  for i = 4, #ARGV, 3 do
    call('XADD', stream, '*', '_watermill_message_uuid', ARGV[i], 'metadata', ARGV[i + 1], 'payload', ARGV[i + 2])
  end
  if ARGV[3] ~= '0' then call('XTRIM', stream, 'MINID', (call('TIME')[1] - ARGV[3]) .. '000') end
  return 1
end

-- declare takes whether the group must exist, and whether a new one starts at the oldest entry. It returns what is missing, if anything.
local function declare()
  if evicts() then return redis.error_reply('EVICTS streams') end
  local all, exists = groups(), call('EXISTS', stream) == 1
  if all[group] then
    if all[closing .. group] then call('XGROUP', 'DESTROY', stream, closing .. group) end
  elseif existing and not exists then
    return 'stream'
  elseif ARGV[3] == '1' then
    return 'group'
  elseif ARGV[4] == '1' or not exists then
    call('XGROUP', 'CREATE', stream, group, '0', 'MKSTREAM')
  else -- without ENTRIESREAD, Redis could not count the backlog
    call('XGROUP', 'CREATE', stream, group, '$', 'ENTRIESREAD', named(call('XINFO', 'STREAM', stream))['entries-added'])
  end
  return ''
end

-- step settles a consumer's entries, and then gives it more: first those that others have left, and then new ones.
-- It returns the id to wait behind, or '' if it is another consumer's turn; how many of the entries came before; and the entries.
local function step()
  local me, lease, ordered, mode = ARGV[3], ARGV[4], ARGV[5] == '1', ARGV[6]
  local held, room, bytes, acks = tonumber(ARGV[7]), tonumber(ARGV[8]), tonumber(ARGV[9]), tonumber(ARGV[10])
  local function giveBack(id) call('XCLAIM', stream, group, 'returned', 0, id, 'TIME', 1, 'JUSTID') end

  for i = 11, 10 + acks do call('XACK', stream, group, ARGV[i]) end
  for i = 11 + acks, #ARGV do
    if call('XPENDING', stream, group, ARGV[i], ARGV[i], 1, me)[1] then giveBack(ARGV[i]) end
  end
  local pending, mine = call('XPENDING', stream, group), 0
  for _, consumer in ipairs(pending[4] or {}) do
    if consumer[1] == me then mine = tonumber(consumer[2]) end
  end
  if mode ~= 'leave' and mine ~= held then -- an answer was lost, or a peer has taken over
    return redis.error_reply('STALE the server has other messages for this consumer than it holds')
  end
  if mode ~= 'read' then
    for _, p in ipairs(call('XPENDING', stream, group, '-', '+', mine, me)) do
      if mode == 'leave' then giveBack(p[1]) else call('XCLAIM', stream, group, me, 0, p[1], 'JUSTID') end
    end
    for _, list in ipairs(call('XINFO', 'CONSUMERS', stream, group)) do
      local c = named(list)
      if c.pending == 0 and (c.name == me or c.idle >= tonumber(lease)) then call('XGROUP', 'DELCONSUMER', stream, group, c.name) end
    end
  end

  local entries, left, others = {}, {}, pending[1] - mine
  local function add(entry)
    entries[#entries + 1] = entry
    for _, value in ipairs(entry and entry[2] or {}) do bytes = bytes - #value end
  end
  if room > 0 and others > 0 then
    for _, p in ipairs(call('XPENDING', stream, group, 'IDLE', lease, '-', '+', pending[1])) do
      if p[2] ~= me then left[#left + 1] = p[1] end
    end
  end
  local waits = ordered and #left < others -- so only one consumer at a time holds entries of an ordered group
  if waits then room = 0 end
  for _, id in ipairs(left) do
    if #entries >= room or bytes <= 0 then break end
    add(call('XCLAIM', stream, group, me, 0, id)[1])
  end
  local again = #entries
  while #entries < room and bytes > 0 do -- one by one, because their sizes are not known
    local read = call('XREADGROUP', 'GROUP', group, me, 'COUNT', 1, 'STREAMS', stream, '>')
    if not read then break end
    add(read[1][2][1])
  end

  local all = groups()
  local last, count = all[group]['last-delivered-id'], all[group]['entries-read']
  -- Redis 7.0 does not pass this count to its replicas and its file, so the backlog would be wrong after a restart.
  if #entries > again and count then call('XGROUP', 'SETID', stream, group, last, 'ENTRIESREAD', count) end
  if acks > 0 then trim(all) end
  return {waits and '' or last, again, entries}
end

-- backlog is too high, and never too low, after someone has deleted unread entries.
local function backlog()
  local g = groups()[group]
  if not g then return 0 end
  local unread = call('XLEN', stream)
  if not call('XRANGE', stream, '(' .. g['last-delivered-id'], '+', 'COUNT', 1)[1] then
    unread = 0
  elseif g.lag and g.lag > 0 then
    unread = math.min(g.lag, unread)
  end
  return g.pending + unread
end

-- close stops the group from counting as a reader, and returns its backlog.
local function close()
  local all = groups()
  if all[group] and not all[closing .. group] then call('XGROUP', 'CREATE', stream, closing .. group, '$') end
  return backlog()
end

local function destroy()
  if groups()[group] then
    call('XGROUP', 'DESTROY', stream, group)
    call('XGROUP', 'DESTROY', stream, closing .. group)
    trim(groups())
  end
  return 1
end
