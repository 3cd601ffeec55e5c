<fcd-export>
  <timestep time="0.00">
    <vehicle id="0" x="21.20" y="392.41"/>
    <vehicle id="1" x="353.68" y="45.70"/>
    <vehicle id="2" x="141.23" y="184.77"/>
    <vehicle id="3" x="313.34" y="301.23"/>
    <vehicle id="4" x="3.54" y="1.99"/>
    <vehicle id="5" x="277.79" y="139.71"/>
    <vehicle id="6" x="297.46" y="0.34"/>
    <vehicle id="7" x="146.13" y="256.32"/>
  </timestep>
  <timestep time="20.00">
    <vehicle id="0" x="0.00" y="387.56"/>
    <vehicle id="1" x="328.45" y="0.00"/>
    <vehicle id="2" x="181.74" y="191.54"/>
    <vehicle id="3" x="330.41" y="263.54"/>
    <vehicle id="4" x="62.64" y="45.19"/>
    <vehicle id="5" x="232.30" y="119.63"/>
    <vehicle id="6" x="324.04" y="25.68"/>
    <vehicle id="7" x="198.50" y="246.97"/>
  </timestep>
  <timestep time="40.00">
    <vehicle id="0" x="39.60" y="400.00"/>
    <vehicle id="1" x="304.86" y="10.51"/>
    <vehicle id="2" x="227.63" y="233.08"/>
    <vehicle id="3" x="331.04" y="274.22"/>
    <vehicle id="4" x="6.78" y="14.32"/>
    <vehicle id="5" x="267.99" y="109.35"/>
    <vehicle id="6" x="284.80" y="31.54"/>
    <vehicle id="7" x="222.86" y="267.91"/>
  </timestep>
  <timestep time="60.00">
    <vehicle id="0" x="24.57" y="392.68"/>
    <vehicle id="1" x="305.87" y="43.92"/>
    <vehicle id="2" x="230.15" y="220.27"/>
    <vehicle id="3" x="329.81" y="217.77"/>
    <vehicle id="4" x="0.00" y="38.72"/>
    <vehicle id="5" x="325.97" y="120.53"/>
    <vehicle id="6" x="272.03" y="0.00"/>
    <vehicle id="7" x="223.13" y="325.76"/>
  </timestep>
  <timestep time="80.00">
    <vehicle id="0" x="57.03" y="397.43"/>
    <vehicle id="1" x="349.11" y="11.78"/>
    <vehicle id="2" x="231.80" y="274.57"/>
    <vehicle id="3" x="339.14" y="212.87"/>
    <vehicle id="4" x="0.00" y="44.48"/>
    <vehicle id="5" x="380.82" y="61.22"/>
    <vehicle id="6" x="306.07" y="38.46"/>
    <vehicle id="7" x="269.47" y="354.62"/>
  </timestep>
  <timestep time="100.00">
    <vehicle id="0" x="94.13" y="399.67"/>
    <vehicle id="1" x="356.47" y="2.91"/>
    <vehicle id="2" x="178.53" y="318.97"/>
    <vehicle id="3" x="347.54" y="176.85"/>
    <vehicle id="4" x="0.57" y="42.67"/>
    <vehicle id="5" x="363.64" y="42.75"/>
    <vehicle id="6" x="310.69" y="53.28"/>
    <vehicle id="7" x="282.97" y="349.60"/>
  </timestep>
  <timestep time="120.00">
    <vehicle id="0" x="37.49" y="367.22"/>
    <vehicle id="1" x="317.73" y="13.05"/>
    <vehicle id="2" x="221.86" y="354.78"/>
    <vehicle id="3" x="383.19" y="214.82"/>
    <vehicle id="4" x="0.00" y="83.68"/>
    <vehicle id="5" x="384.41" y="0.00"/>
    <vehicle id="6" x="252.69" y="0.00"/>
    <vehicle id="7" x="313.64" y="319.55"/>
  </timestep>
  <timestep time="140.00">
    <vehicle id="0" x="0.00" y="382.20"/>
    <vehicle id="1" x="299.06" y="0.00"/>
    <vehicle id="2" x="181.01" y="358.07"/>
    <vehicle id="3" x="343.37" y="187.57"/>
    <vehicle id="4" x="25.39" y="78.25"/>
    <vehicle id="5" x="363.05" y="0.00"/>
    <vehicle id="6" x="195.52" y="0.00"/>
    <vehicle id="7" x="304.15" y="282.11"/>
  </timestep>
  <timestep time="160.00">
    <vehicle id="0" x="0.00" y="400.00"/>
    <vehicle id="1" x="300.28" y="0.00"/>
    <vehicle id="2" x="193.69" y="396.12"/>
    <vehicle id="3" x="285.87" y="129.71"/>
    <vehicle id="4" x="0.00" y="104.51"/>
    <vehicle id="5" x="322.28" y="24.55"/>
    <vehicle id="6" x="216.91" y="5.36"/>
    <vehicle id="7" x="270.62" y="339.18"/>
  </timestep>
  <timestep time="180.00">
    <vehicle id="0" x="35.74" y="400.00"/>
    <vehicle id="1" x="267.06" y="17.82"/>
    <vehicle id="2" x="181.08" y="400.00"/>
    <vehicle id="3" x="264.42" y="145.43"/>
    <vehicle id="4" x="0.00" y="80.34"/>
    <vehicle id="5" x="378.43" y="69.62"/>
    <vehicle id="6" x="193.67" y="48.39"/>
    <vehicle id="7" x="247.86" y="391.90"/>
  </timestep>
  <timestep time="200.00">
    <vehicle id="0" x="65.00" y="389.94"/>
    <vehicle id="1" x="237.34" y="0.00"/>
    <vehicle id="2" x="226.52" y="344.55"/>
    <vehicle id="3" x="302.75" y="200.89"/>
    <vehicle id="4" x="8.43" y="40.92"/>
    <vehicle id="5" x="400.00" y="126.47"/>
    <vehicle id="6" x="218.15" y="49.45"/>
    <vehicle id="7" x="233.22" y="373.53"/>
  </timestep>
  <timestep time="220.00">
    <vehicle id="0" x="29.69" y="400.00"/>
    <vehicle id="1" x="229.30" y="0.00"/>
    <vehicle id="2" x="179.05" y="364.46"/>
    <vehicle id="3" x="278.28" y="200.87"/>
    <vehicle id="4" x="0.00" y="85.51"/>
    <vehicle id="5" x="400.00" y="68.64"/>
    <vehicle id="6" x="182.26" y="28.78"/>
    <vehicle id="7" x="291.67" y="400.00"/>
  </timestep>
  <timestep time="240.00">
    <vehicle id="0" x="10.38" y="365.56"/>
    <vehicle id="1" x="250.23" y="40.52"/>
    <vehicle id="2" x="230.92" y="345.73"/>
    <vehicle id="3" x="324.17" y="223.32"/>
    <vehicle id="4" x="0.00" y="143.78"/>
    <vehicle id="5" x="368.16" y="95.70"/>
    <vehicle id="6" x="132.42" y="0.00"/>
    <vehicle id="7" x="340.98" y="365.56"/>
  </timestep>
  <timestep time="260.00">
    <vehicle id="0" x="41.48" y="377.59"/>
    <vehicle id="1" x="291.17" y="24.70"/>
    <vehicle id="2" x="211.75" y="320.67"/>
    <vehicle id="3" x="368.26" y="235.80"/>
    <vehicle id="4" x="54.52" y="190.25"/>
    <vehicle id="5" x="324.40" y="101.84"/>
    <vehicle id="6" x="84.93" y="0.00"/>
    <vehicle id="7" x="289.77" y="400.00"/>
  </timestep>
  <timestep time="280.00">
    <vehicle id="0" x="76.05" y="400.00"/>
    <vehicle id="1" x="272.08" y="38.52"/>
    <vehicle id="2" x="245.58" y="306.04"/>
    <vehicle id="3" x="376.75" y="202.65"/>
    <vehicle id="4" x="4.33" y="162.25"/>
    <vehicle id="5" x="371.29" y="109.57"/>
    <vehicle id="6" x="135.94" y="0.00"/>
    <vehicle id="7" x="263.03" y="400.00"/>
  </timestep>
  <timestep time="300.00">
    <vehicle id="0" x="115.38" y="341.49"/>
    <vehicle id="1" x="292.53" y="0.00"/>
    <vehicle id="2" x="199.39" y="352.24"/>
    <vehicle id="3" x="321.55" y="171.40"/>
    <vehicle id="4" x="62.91" y="152.78"/>
    <vehicle id="5" x="325.16" y="69.66"/>
    <vehicle id="6" x="104.91" y="29.28"/>
    <vehicle id="7" x="215.37" y="400.00"/>
  </timestep>
  <timestep time="320.00">
    <vehicle id="0" x="100.77" y="397.92"/>
    <vehicle id="1" x="341.63" y="0.00"/>
    <vehicle id="2" x="169.80" y="349.49"/>
    <vehicle id="3" x="273.57" y="189.65"/>
    <vehicle id="4" x="7.66" y="94.04"/>
    <vehicle id="5" x="383.07" y="45.12"/>
    <vehicle id="6" x="116.50" y="23.26"/>
    <vehicle id="7" x="192.96" y="347.56"/>
  </timestep>
  <timestep time="340.00">
    <vehicle id="0" x="150.38" y="400.00"/>
    <vehicle id="1" x="398.01" y="0.00"/>
    <vehicle id="2" x="135.62" y="363.62"/>
    <vehicle id="3" x="331.16" y="194.80"/>
    <vehicle id="4" x="30.24" y="113.46"/>
    <vehicle id="5" x="354.16" y="50.12"/>
    <vehicle id="6" x="93.38" y="0.00"/>
    <vehicle id="7" x="142.73" y="321.25"/>
  </timestep>
  <timestep time="360.00">
    <vehicle id="0" x="208.39" y="393.75"/>
    <vehicle id="1" x="400.00" y="17.22"/>
    <vehicle id="2" x="188.51" y="350.48"/>
    <vehicle id="3" x="307.98" y="174.07"/>
    <vehicle id="4" x="8.25" y="155.11"/>
    <vehicle id="5" x="400.00" y="26.45"/>
    <vehicle id="6" x="73.50" y="5.31"/>
    <vehicle id="7" x="152.21" y="332.77"/>
  </timestep>
  <timestep time="380.00">
    <vehicle id="0" x="177.80" y="336.19"/>
    <vehicle id="1" x="369.25" y="0.00"/>
    <vehicle id="2" x="194.66" y="298.99"/>
    <vehicle id="3" x="256.99" y="190.31"/>
    <vehicle id="4" x="0.00" y="190.18"/>
    <vehicle id="5" x="399.19" y="69.97"/>
    <vehicle id="6" x="32.00" y="5.48"/>
    <vehicle id="7" x="187.60" y="282.02"/>
  </timestep>
  <timestep time="400.00">
    <vehicle id="0" x="231.71" y="296.98"/>
    <vehicle id="1" x="400.00" y="58.19"/>
    <vehicle id="2" x="233.24" y="277.36"/>
    <vehicle id="3" x="209.82" y="192.03"/>
    <vehicle id="4" x="50.32" y="165.39"/>
    <vehicle id="5" x="400.00" y="26.97"/>
    <vehicle id="6" x="81.26" y="0.00"/>
    <vehicle id="7" x="165.53" y="330.39"/>
  </timestep>
  <timestep time="420.00">
    <vehicle id="0" x="268.17" y="345.84"/>
    <vehicle id="1" x="400.00" y="87.73"/>
    <vehicle id="2" x="255.99" y="238.74"/>
    <vehicle id="3" x="201.73" y="150.98"/>
    <vehicle id="4" x="76.10" y="185.53"/>
    <vehicle id="5" x="370.31" y="0.00"/>
    <vehicle id="6" x="136.86" y="36.99"/>
    <vehicle id="7" x="171.44" y="335.35"/>
  </timestep>
  <timestep time="440.00">
    <vehicle id="0" x="310.32" y="340.24"/>
    <vehicle id="1" x="387.49" y="68.37"/>
    <vehicle id="2" x="226.95" y="181.67"/>
    <vehicle id="3" x="219.31" y="140.98"/>
    <vehicle id="4" x="84.57" y="133.01"/>
    <vehicle id="5" x="352.90" y="0.00"/>
    <vehicle id="6" x="91.88" y="8.08"/>
    <vehicle id="7" x="210.92" y="323.09"/>
  </timestep>
  <timestep time="460.00">
    <vehicle id="0" x="298.45" y="353.73"/>
    <vehicle id="1" x="355.51" y="9.27"/>
    <vehicle id="2" x="230.39" y="181.78"/>
    <vehicle id="3" x="237.17" y="133.58"/>
    <vehicle id="4" x="106.96" y="160.78"/>
    <vehicle id="5" x="321.51" y="0.00"/>
    <vehicle id="6" x="89.34" y="0.00"/>
    <vehicle id="7" x="200.39" y="330.34"/>
  </timestep>
  <timestep time="480.00">
    <vehicle id="0" x="347.29" y="400.00"/>
    <vehicle id="1" x="328.54" y="26.84"/>
    <vehicle id="2" x="176.18" y="130.37"/>
    <vehicle id="3" x="238.57" y="178.87"/>
    <vehicle id="4" x="66.09" y="192.70"/>
    <vehicle id="5" x="367.47" y="0.00"/>
    <vehicle id="6" x="112.44" y="41.88"/>
    <vehicle id="7" x="184.98" y="354.49"/>
  </timestep>
  <timestep time="500.00">
    <vehicle id="0" x="375.66" y="400.00"/>
    <vehicle id="1" x="371.29" y="74.43"/>
    <vehicle id="2" x="231.39" y="138.91"/>
    <vehicle id="3" x="199.72" y="148.94"/>
    <vehicle id="4" x="32.21" y="201.04"/>
    <vehicle id="5" x="398.40" y="0.00"/>
    <vehicle id="6" x="134.24" y="67.94"/>
    <vehicle id="7" x="166.74" y="356.30"/>
  </timestep>
  <timestep time="520.00">
    <vehicle id="0" x="335.43" y="400.00"/>
    <vehicle id="1" x="316.17" y="132.18"/>
    <vehicle id="2" x="268.34" y="154.33"/>
    <vehicle id="3" x="171.83" y="198.49"/>
    <vehicle id="4" x="87.34" y="157.74"/>
    <vehicle id="5" x="400.00" y="41.03"/>
    <vehicle id="6" x="153.41" y="91.99"/>
    <vehicle id="7" x="160.14" y="400.00"/>
  </timestep>
  <timestep time="540.00">
    <vehicle id="0" x="391.98" y="385.88"/>
    <vehicle id="1" x="352.50" y="124.13"/>
    <vehicle id="2" x="228.11" y="133.38"/>
    <vehicle id="3" x="126.99" y="247.55"/>
    <vehicle id="4" x="142.47" y="112.04"/>
    <vehicle id="5" x="400.00" y="30.02"/>
    <vehicle id="6" x="107.58" y="67.44"/>
    <vehicle id="7" x="129.93" y="400.00"/>
  </timestep>
  <timestep time="560.00">
    <vehicle id="0" x="332.46" y="348.66"/>
    <vehicle id="1" x="345.15" y="66.65"/>
    <vehicle id="2" x="243.41" y="146.06"/>
    <vehicle id="3" x="167.23" y="212.35"/>
    <vehicle id="4" x="116.64" y="117.12"/>
    <vehicle id="5" x="372.79" y="40.31"/>
    <vehicle id="6" x="77.68" y="89.47"/>
    <vehicle id="7" x="164.86" y="400.00"/>
  </timestep>
  <timestep time="580.00">
    <vehicle id="0" x="389.29" y="354.11"/>
    <vehicle id="1" x="344.05" y="109.33"/>
    <vehicle id="2" x="275.70" y="154.52"/>
    <vehicle id="3" x="153.22" y="186.43"/>
    <vehicle id="4" x="69.62" y="154.03"/>
    <vehicle id="5" x="326.96" y="69.98"/>
    <vehicle id="6" x="83.12" y="145.26"/>
    <vehicle id="7" x="196.19" y="400.00"/>
  </timestep>
  <timestep time="600.00">
    <vehicle id="0" x="345.68" y="354.15"/>
    <vehicle id="1" x="352.76" y="86.68"/>
    <vehicle id="2" x="276.07" y="137.34"/>
    <vehicle id="3" x="156.62" y="126.53"/>
    <vehicle id="4" x="62.70" y="147.97"/>
    <vehicle id="5" x="303.53" y="57.91"/>
    <vehicle id="6" x="117.09" y="167.27"/>
    <vehicle id="7" x="195.27" y="400.00"/>
  </timestep>
  <timestep time="620.00">
    <vehicle id="0" x="330.99" y="318.62"/>
    <vehicle id="1" x="293.22" y="60.00"/>
    <vehicle id="2" x="287.85" y="183.14"/>
    <vehicle id="3" x="196.15" y="127.85"/>
    <vehicle id="4" x="121.14" y="143.36"/>
    <vehicle id="5" x="343.68" y="46.98"/>
    <vehicle id="6" x="146.44" y="225.78"/>
    <vehicle id="7" x="171.91" y="360.44"/>
  </timestep>
  <timestep time="640.00">
    <vehicle id="0" x="345.39" y="322.34"/>
    <vehicle id="1" x="276.35" y="0.42"/>
    <vehicle id="2" x="274.54" y="174.25"/>
    <vehicle id="3" x="184.78" y="171.20"/>
    <vehicle id="4" x="131.27" y="171.42"/>
    <vehicle id="5" x="391.43" y="76.84"/>
    <vehicle id="6" x="145.57" y="255.27"/>
    <vehicle id="7" x="188.75" y="378.29"/>
  </timestep>
  <timestep time="660.00">
    <vehicle id="0" x="360.96" y="311.18"/>
    <vehicle id="1" x="291.87" y="16.47"/>
    <vehicle id="2" x="327.00" y="208.14"/>
    <vehicle id="3" x="226.34" y="203.30"/>
    <vehicle id="4" x="169.11" y="184.08"/>
    <vehicle id="5" x="373.37" y="48.59"/>
    <vehicle id="6" x="170.53" y="300.15"/>
    <vehicle id="7" x="194.06" y="336.54"/>
  </timestep>
  <timestep time="680.00">
    <vehicle id="0" x="400.00" y="309.32"/>
    <vehicle id="1" x="287.92" y="0.00"/>
    <vehicle id="2" x="328.23" y="237.51"/>
    <vehicle id="3" x="217.05" y="185.92"/>
    <vehicle id="4" x="187.93" y="126.45"/>
    <vehicle id="5" x="374.23" y="102.12"/>
    <vehicle id="6" x="193.38" y="288.38"/>
    <vehicle id="7" x="216.73" y="349.13"/>
  </timestep>
  <timestep time="700.00">
    <vehicle id="0" x="365.07" y="274.25"/>
    <vehicle id="1" x="334.24" y="0.00"/>
    <vehicle id="2" x="277.22" y="277.19"/>
    <vehicle id="3" x="219.83" y="170.10"/>
    <vehicle id="4" x="189.31" y="154.85"/>
    <vehicle id="5" x="334.45" y="120.49"/>
    <vehicle id="6" x="219.00" y="326.18"/>
    <vehicle id="7" x="189.10" y="362.29"/>
  </timestep>
  <timestep time="720.00">
    <vehicle id="0" x="332.92" y="281.57"/>
    <vehicle id="1" x="294.92" y="34.77"/>
    <vehicle id="2" x="321.23" y="256.75"/>
    <vehicle id="3" x="186.51" y="225.76"/>
    <vehicle id="4" x="214.12" y="196.11"/>
    <vehicle id="5" x="278.12" y="168.42"/>
    <vehicle id="6" x="233.69" y="304.16"/>
    <vehicle id="7" x="180.91" y="393.69"/>
  </timestep>
  <timestep time="740.00">
    <vehicle id="0" x="367.17" y="244.36"/>
    <vehicle id="1" x="310.03" y="0.00"/>
    <vehicle id="2" x="377.99" y="249.98"/>
    <vehicle id="3" x="236.09" y="253.15"/>
    <vehicle id="4" x="226.87" y="167.55"/>
    <vehicle id="5" x="281.31" y="125.05"/>
    <vehicle id="6" x="190.26" y="330.05"/>
    <vehicle id="7" x="164.24" y="400.00"/>
  </timestep>
  <timestep time="760.00">
    <vehicle id="0" x="336.03" y="270.54"/>
    <vehicle id="1" x="336.25" y="0.00"/>
    <vehicle id="2" x="330.76" y="237.62"/>
    <vehicle id="3" x="235.17" y="205.15"/>
    <vehicle id="4" x="189.28" y="114.19"/>
    <vehicle id="5" x="293.01" y="171.72"/>
    <vehicle id="6" x="156.25" y="274.22"/>
    <vehicle id="7" x="188.71" y="400.00"/>
  </timestep>
  <timestep time="780.00">
    <vehicle id="0" x="391.72" y="284.12"/>
    <vehicle id="1" x="317.34" y="40.54"/>
    <vehicle id="2" x="284.93" y="260.74"/>
    <vehicle id="3" x="186.60" y="193.11"/>
    <vehicle id="4" x="188.68" y="99.54"/>
    <vehicle id="5" x="253.24" y="139.52"/>
    <vehicle id="6" x="194.67" y="269.73"/>
    <vehicle id="7" x="198.30" y="365.43"/>
  </timestep>
</fcd-export>
